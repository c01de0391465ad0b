from gclr.cli import main

main()
