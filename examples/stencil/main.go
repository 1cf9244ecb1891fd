// Stencil lets heat flow through a square plate whose top edge is hot. Each rank has a band of rows,
// and puts its outer ones into its neighbours' halos. Rank 0 checks the result against a serial run.
//
//	farside run -n 4 ./examples/stencil [-size N] [-steps N]
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"slices"

	"github.com/farside/farside/osc"
)

func main() {
	size := flag.Int("size", 128, "cells along each side")
	steps := flag.Int("steps", 200, "time steps")
	flag.Parse()
	log.SetFlags(0)
	comm, err := osc.Init()
	if err != nil {
		log.Fatal(err)
	}
	if err := run(comm, *size, *steps); err != nil {
		log.Fatal(err) // a rank that exits ends the job
	}
	if err := comm.Close(); err != nil {
		log.Fatal(err)
	}
}

const (
	hot     = 100.0
	maxSize = 1 << 15
)

// A plate is size rows of size cells, dealt out in bands.
type plate struct{ size, ranks int }

func (p plate) firstRow(rank int) int { return rank * p.size / p.ranks }
func (p plate) rows(rank int) int     { return p.firstRow(rank+1) - p.firstRow(rank) }

// cells is the length of a rank's band, with a halo row above and below.
func (p plate) cells(rank int) int { return (p.rows(rank) + 2) * p.size }

func run(comm *osc.Comm, size, steps int) error {
	p, me := plate{size, comm.Size()}, comm.Rank()
	if size < p.ranks || size > maxSize || steps < 0 {
		return fmt.Errorf("stencil: -size must be from %d, a row for each rank, to %d, and -steps at least 0", p.ranks, maxSize)
	}
	win, err := osc.Allocate[float64](comm, p.cells(me), osc.Name("plate"))
	if err != nil {
		return err
	}
	band, scratch := win.Local(), make([]float64, p.cells(me))
	if me == 0 {
		heatTop(band, size)
	}
	for range steps {
		if err := exchangeHalos(win, p, me); err != nil {
			return err
		}
		relax(band, scratch, size)
	}
	whole, err := collect(win, p, me)
	if err != nil {
		return err
	}
	if me == 0 {
		if err := report(whole, size, steps); err != nil {
			return err
		}
	}
	return win.Free()
}

func heatTop(band []float64, size int) {
	for i := range size {
		band[i] = hot
	}
}

// relax gives each inner cell the mean of its four neighbours. The sides stay cold.
func relax(band, scratch []float64, size int) {
	for row := size; row < len(band)-size; row += size {
		for i := row + 1; i < row+size-1; i++ {
			scratch[i] = (band[i-size] + band[i+size] + band[i-1] + band[i+1]) / 4
		}
	}
	copy(band[size:], scratch[size:len(band)-size])
}

// exchangeHalos synchronises with the neighbours alone, however many ranks there are.
func exchangeHalos(win *osc.Win[float64], p plate, me int) error {
	band, n := win.Local(), p.size
	neighbours := slices.DeleteFunc([]int{me - 1, me + 1}, func(rank int) bool { return rank < 0 || rank == p.ranks })
	err := errors.Join(win.Post(neighbours), win.Start(neighbours))
	if me > 0 {
		err = errors.Join(err, win.Put(band[n:2*n], osc.At{Rank: me - 1, Disp: p.cells(me-1) - n}))
	}
	if me < p.ranks-1 {
		err = errors.Join(err, win.Put(band[len(band)-2*n:len(band)-n], osc.At{Rank: me + 1}))
	}
	return errors.Join(err, win.Complete(), win.Wait())
}

// collect gives rank 0 the whole plate.
func collect(win *osc.Win[float64], p plate, me int) (whole []float64, err error) {
	err = win.Fence(osc.NoPrecede)
	if me == 0 {
		whole = make([]float64, p.size*p.size)
		for rank := range p.ranks {
			band := whole[p.firstRow(rank)*p.size : p.firstRow(rank+1)*p.size]
			err = errors.Join(err, win.Get(band, osc.At{Rank: rank, Disp: p.size}))
		}
	}
	return whole, errors.Join(err, win.Fence(osc.NoSucceed))
}

func report(whole []float64, size, steps int) error {
	serial, scratch := make([]float64, (size+2)*size), make([]float64, (size+2)*size)
	heatTop(serial, size)
	for range steps {
		relax(serial, scratch, size)
	}
	if !slices.Equal(whole, serial[size:len(serial)-size]) {
		return errors.New("stencil: the plate differs from a serial run's")
	}
	var sum float64
	for _, cell := range whole {
		sum += cell
	}
	fmt.Printf("%d by %d cells after %d steps: mean temperature %.6f, as in a serial run\n", size, size, steps, sum/float64(len(whole)))
	return nil
}
