from fedheart.cli.main import main

main()
