from lra.cli.main import main

main()
