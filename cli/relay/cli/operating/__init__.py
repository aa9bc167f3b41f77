"""Running one machine unattended: the system service, backups and the doctor."""
