package command

const (
	railsMigrates = "db:migrate, db:migrate:*, db:rollback*, db:prepare, db:setup"
	railsErases   = "db:drop*, db:reset*, db:purge*, db:truncate_all, db:schema:load*, db:structure:load*, db:seed:replant"
)

// migrationTools change a database's schema.
var migrationTools = [...]tool{
	{
		name: "manage.py", options: "--settings= --pythonpath= --database= --verbosity,-v=", harmless: "--plan --check -h",
		asks: []ask{{migrates, "migrate, migrate_schemas"}, {erases, "flush, reset_db"}},
	},
	{name: "alembic", options: "--config,-c= --name,-n= -x=", harmless: "--sql -h", asks: []ask{{migrates, "upgrade, downgrade, stamp"}}},
	{name: "flask", options: "--app,-A= --env-file,-e=", harmless: "--sql", asks: []ask{{migrates, "db upgrade, db downgrade, db stamp"}}},
	{name: "rails", anyOrder: true, harmless: "-h", except: "db:migrate:status*", asks: []ask{{migrates, railsMigrates}, {erases, railsErases}}},
	{
		name: "rake", anyOrder: true, options: "--rakefile,-f= --directory,-C= --dry-run,-n --tasks,-T --describe,-D",
		harmless: "--dry-run --tasks --describe -h", except: "db:migrate:status*",
		asks: []ask{{migrates, railsMigrates}, {erases, railsErases}, {publishes, "release"}},
	},
	{
		name: "artisan", options: "--env=", harmless: "--pretend -h",
		asks: []ask{{migrates, "migrate, migrate:rollback"}, {erases, "migrate:fresh, migrate:refresh, migrate:reset, db:wipe"}},
	},
	{
		name: "console", options: "--env,-e=", harmless: "--dry-run -h", synonyms: "d:m:m=doctrine:migrations:migrate",
		asks: []ask{
			{migrates, "doctrine:migrations:migrate, doctrine:migrations:execute, doctrine:schema:update --force"},
			{erases, "doctrine:database:drop, doctrine:schema:drop, doctrine:fixtures:load"},
		},
	},
	{name: "phinx", harmless: "--dry-run -h", asks: []ask{{migrates, "migrate, rollback"}}},
	{name: "flyway", anyOrder: true, harmless: "-h -?", except: "help", asks: []ask{{migrates, "migrate, undo, repair, baseline"}, {erases, "clean"}}},
	{
		name: "liquibase", harmless: "-h",
		synonyms: "updateCount=update-count updateToTag=update-to-tag rollbackCount=rollback-count rollbackToDate=rollback-to-date " +
			"changelogSync=changelog-sync dropAll=drop-all executeSql=execute-sql migrate=update",
		asks: []ask{
			{migrates, "update, update-count, update-to-tag, update-testing-rollback, rollback, rollback-count, rollback-to-date, changelog-sync, execute-sql"},
			{erases, "drop-all"},
		},
	},
	{
		name: "prisma", fromNPM: true, options: "--schema= --config=", harmless: "--create-only -h",
		asks: []ask{{migrates, "migrate deploy, migrate dev, migrate resolve, db push, db execute"}, {erases, "migrate reset"}},
	},
	{name: "knex", fromNPM: true, harmless: "-h", asks: []ask{{migrates, "migrate:latest, migrate:up, migrate:down, migrate:rollback"}}},
	{name: "sequelize", fromNPM: true, asks: []ask{{migrates, "db:migrate, db:migrate:undo*"}, {erases, "db:drop"}}},
	{name: "typeorm", fromNPM: true, harmless: "-h", asks: []ask{{migrates, "migration:run, migration:revert, schema:sync"}, {erases, "schema:drop"}}},
	{name: "drizzle-kit", fromNPM: true, harmless: "-h", asks: []ask{{migrates, "migrate, push, push:*"}}},
	{name: "node-pg-migrate", fromNPM: true, harmless: "--dry-run -h", asks: []ask{{migrates, "up, down, redo"}}},
	{name: "supabase", fromNPM: true, harmless: "--dry-run -h", asks: []ask{{migrates, "db push, migration up"}, {erases, "db reset"}, {deploys, "functions deploy"}}},
	{name: "dbmate", fromNPM: true, harmless: "-h", asks: []ask{{migrates, "up, migrate, rollback, down"}, {erases, "drop"}}},
	{name: "migrate", options: "-path= -database= -source=", harmless: "-help", asks: []ask{{migrates, "up, down, goto, force"}, {erases, "drop"}}},
	{name: "goose", anyOrder: true, options: "-dir=", harmless: "-h", except: "create", asks: []ask{{migrates, "up, up-by-one, up-to, down, down-to, redo"}, {erases, "reset"}}},
	{name: "atlas", harmless: "--dry-run -h", asks: []ask{{migrates, "migrate apply, migrate down, schema apply"}, {erases, "schema clean"}}},
	{name: "sqlx", harmless: "--dry-run -h", synonyms: "db=database", asks: []ask{{migrates, "migrate run, migrate revert"}, {erases, "database drop, database reset"}}},
	{name: "diesel", harmless: "-h", asks: []ask{{migrates, "migration run, migration revert, migration redo"}, {erases, "database reset"}}},
	{name: "sqitch", asks: []ask{{migrates, "deploy, revert, rebase"}}},
}
