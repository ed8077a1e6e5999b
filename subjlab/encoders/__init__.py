"""Pretrained encoders, which turn texts and images into features."""
