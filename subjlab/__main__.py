import sys

from subjlab.cli import main

sys.exit(main())
