from spanfold.cli import main

main()
