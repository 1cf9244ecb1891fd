// Package mpi runs C and Fortran MPI programs under farside mpi, with MPICH and with Open MPI. .ci/rigs/mpi runs it.
package mpi
