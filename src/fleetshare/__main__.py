from fleetshare.cli.main import main

main()
