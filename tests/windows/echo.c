// Stands in for Python: prints the arguments after `-c PROGRAM`, each ended by a bar.
#include <stdio.h>

int main(int argc, char **argv) {
  for (int i = 3; i < argc; i++) printf("%s|", argv[i]);
  return 7;
}
