#!/bin/sh
tests/expect 'Top 10 Tips\n' top-10-tips bin/slug
