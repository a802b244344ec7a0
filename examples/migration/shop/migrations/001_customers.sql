CREATE TABLE customers (name text, email text, fax text);
INSERT INTO customers VALUES ('Ada', 'ada@example.com', '555-0100');
