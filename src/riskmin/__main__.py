"""`python -m riskmin`"""

from riskmin.cli import main

if __name__ == "__main__":
    main()
