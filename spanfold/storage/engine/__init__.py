"""ClickHouse itself: connections, migrations, disk, backups and checkpoints."""
