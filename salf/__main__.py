from salf.cli import main

raise SystemExit(main())
