enum fs_hostmpi_state { FS_MPI_ABSENT, FS_MPI_LOADED, FS_MPI_INITIALIZED, FS_MPI_FINALIZED };

enum fs_hostmpi_state fs_hostmpi_state(void);
void fs_hostmpi_finalize_at_exit(int fd);
