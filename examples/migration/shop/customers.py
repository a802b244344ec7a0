COLUMNS = ["name", "email", "fax"]


def query():
    return f"SELECT {', '.join(COLUMNS)} FROM customers"
