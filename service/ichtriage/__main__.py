from ichtriage.cli.main import main

main()
