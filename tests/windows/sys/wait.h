// A test that forks, or that lists threads in /proc, is skipped.
#pragma once

#define fork() (skip(), -1)
#define opendir(path) (skip(), NULL)
#define alarm(seconds) (void)0
#define waitpid(child, status, options) (void)0
