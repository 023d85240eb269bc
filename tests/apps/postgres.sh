#!/bin/bash
# PostgreSQL serves pgbench over TCP, and has the same balances after a crash and its recovery.
. ./common.sh

PATH=$(printf '%s:' /usr/lib/postgresql/*/bin)$PATH
export PGDATA=$PWD/data PGHOST=127.0.0.1 PGUSER=nobody PGDATABASE=postgres
chown nobody .
as nobody initdb --auth trust --no-locale
as nobody pg_ctl start --options "-k $PWD" --log log
pgbench --initialize --quiet
pgbench --client 4 --jobs 2 --transactions 250
as nobody pg_ctl restart --mode immediate --log log
holds log 'redo done'
expect '1000|t' psql --host "$PWD" -Atc 'select count(*), sum(delta) = (select sum(abalance) from pgbench_accounts)
	from pgbench_history'
as nobody pg_ctl stop
