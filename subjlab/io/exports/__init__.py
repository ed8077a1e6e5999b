"""One importer for each annotation or survey tool's export."""
