-- Slurm's tree of accounts. A row stays when its account is deleted, since its runs do.
CREATE TABLE account_parent (
    cluster TEXT NOT NULL,
    account TEXT NOT NULL,
    parent TEXT NOT NULL,
    PRIMARY KEY (cluster, account)
) WITHOUT ROWID;
