from xparse.commands.main import main

raise SystemExit(main())
