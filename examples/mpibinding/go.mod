module github.com/farside/farside/examples/mpibinding

go 1.26.0

require github.com/farside/farside v0.0.0

require (
	go.uber.org/atomic v1.12.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)

replace github.com/farside/farside => ../..
