! Scalar floating point, array temporaries and the maths library: bodies under gravity.
program bodies
  implicit none
  integer, parameter :: n = 400
  real(8), allocatable :: place(:, :), speed(:, :), mass(:), apart(:)
  integer :: i, j, step

  allocate(place(3, n), speed(3, n), mass(n))
  do i = 1, n
    place(:, i) = [sin(1d0 * i), cos(2d0 * i), sin(3d0 * i)] * 10
    mass(i) = 1 + mod(i, 7)
  end do
  speed = 0
  do step = 1, 60
    do i = 1, n
      do j = 1, n
        apart = place(:, j) - place(:, i)
        speed(:, i) = speed(:, i) + 1d-3 * mass(j) * apart / (sum(apart**2) + 0.1d0)**1.5d0
      end do
    end do
    place = place + 1d-3 * speed
  end do
  print '(es14.6)', sum(abs(speed))
  deallocate(place, speed, mass, apart)
end program
