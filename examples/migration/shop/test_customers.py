import unittest

import customers


class QueryTest(unittest.TestCase):
    def test_does_without_fax(self):
        self.assertEqual(customers.query(), "SELECT name, email FROM customers")
