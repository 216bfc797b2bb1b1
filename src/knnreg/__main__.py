from knnreg.cli.main import main

main()
