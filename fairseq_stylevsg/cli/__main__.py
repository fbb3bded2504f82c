import sys

from fairseq_stylevsg.cli import main

sys.exit(main())
