/* Takes Go's constructor out of the list that the loader runs, so that runtime.c can run it later. */
SECTIONS {
    .data.farside_go_constructor : {
        HIDDEN(farside_go_constructor = .);
        KEEP(*/go.o(.init_array))
    }
}
INSERT BEFORE .data;
ASSERT(SIZEOF(.data.farside_go_constructor) == 8, "expected one constructor in Go's object file")
