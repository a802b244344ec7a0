#!/bin/sh
psql -h localhost -U shop -v ON_ERROR_STOP=1 -f migrations/002_drop_fax.sql postgres
