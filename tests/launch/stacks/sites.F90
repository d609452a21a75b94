! Each broadcast has as many bytes as the number of the line that should be its site.
module messages
  use mpi
  character :: buffer(100)
contains
  subroutine share(bytes)
    integer :: bytes, error
    call MPI_Bcast(buffer, bytes, MPI_CHARACTER, 0, MPI_COMM_SELF, error)
  end subroutine
end module

module grid
  use messages
contains
  subroutine smooth()
    call share(__LINE__)
    call share(__LINE__)
  end subroutine
end module

program solver
  use grid
  integer :: error
  call MPI_Init(error)
  call smooth()
  call MPI_Finalize(error)
end program
