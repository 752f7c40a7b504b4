from polygraph.cli.main import main

main()
