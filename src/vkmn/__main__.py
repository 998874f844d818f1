from vkmn.cli import main

main()
