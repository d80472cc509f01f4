"""`python -m codas_gpu`."""

import sys

from codas_gpu.cli import main

sys.exit(main())
