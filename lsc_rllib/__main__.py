from lsc_rllib.cli import main

raise SystemExit(main())
