"""Importing this prepares the server that examiners are forked from."""

from minichain.course.grading.examining import warm_up

warm_up()
