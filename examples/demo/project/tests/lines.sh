#!/bin/sh
tests/expect 'one\ntwo\n' 2 bin/lines
