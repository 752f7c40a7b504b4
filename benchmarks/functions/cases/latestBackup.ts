interface Backup {
  name: string;
  sequence: number;
  verified: boolean;
}

/** The name of the newest backup that is safe to restore, if there is one. */
export function latestBackup(backups: Backup[]): string | undefined {
  const usable = backups.filter((backup) => backup.verified);
  return usable.reduce((newest, backup) => (backup.sequence > newest.sequence ? backup : newest)).name;
}
