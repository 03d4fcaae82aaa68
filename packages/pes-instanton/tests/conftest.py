import sys
from pathlib import Path

# Tests are imported by path, so their model surfaces would not be found.
sys.path.append(str(Path(__file__).parent))
