// windows.manifest makes UTF-8 the encoding of arguments and of the narrow file functions.
#define WIN32_LEAN_AND_MEAN
#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

#include "system/path.h"

const char PATH_SEPARATOR = '\\';
const bool NAMES_IGNORE_CASE = true;
const char PYTHON_PROGRAM[] = "python.exe";

enum { SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };

static HANDLE handle_of(int file) { return (HANDLE)_get_osfhandle(file); }

// Passes on a call's verdict, with the reason for a failure in errno.
static bool checked(bool ok) {
  switch (ok ? ERROR_SUCCESS : GetLastError()) {
    case ERROR_SUCCESS: break;
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND: errno = ENOENT; break;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION: errno = EACCES; break;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS: errno = EEXIST; break;
    case ERROR_DISK_FULL: errno = ENOSPC; break;
    case ERROR_NOT_ENOUGH_MEMORY: errno = ENOMEM; break;
    case ERROR_INVALID_NAME: errno = EINVAL; break;
    default: errno = EIO; break;
  }
  return ok;
}

// For the functions that write a path and return its length, or else the length that it needs.
static bool got_path(DWORD length) {
  errno = ENAMETOOLONG;
  return checked(length > 0) && length < MOST_PATH;
}

void system_prepare_streams(void) {
  _fmode = _O_BINARY;
  _setmode(_fileno(stdin), _O_BINARY);
  _setmode(_fileno(stdout), _O_BINARY);
  _setmode(_fileno(stderr), _O_BINARY);
  DWORD mode;  // the progress bar erases itself with an escape sequence
  if (GetConsoleMode(handle_of(_fileno(stderr)), &mode))
    SetConsoleMode(handle_of(_fileno(stderr)), mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

// isatty would say so of NUL too.
bool system_is_terminal(int file) {
  DWORD mode;
  return GetConsoleMode(handle_of(file), &mode);
}

static void (*on_page_failure)(int);

static LONG WINAPI on_exception(EXCEPTION_POINTERS *fault) {
  if (fault->ExceptionRecord->ExceptionCode == EXCEPTION_IN_PAGE_ERROR) on_page_failure(0);
  return EXCEPTION_CONTINUE_SEARCH;
}

void system_catch_signals(void (*on_ending)(int), void (*on_file_failure)(int)) {
  signal(SIGINT, on_ending);
  signal(SIGBREAK, on_ending);
  on_page_failure = on_file_failure;
  AddVectoredExceptionHandler(0, on_exception);
}

double system_seconds(void) {
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return (double)ticks.QuadPart / (double)rate.QuadPart;
}

double system_memory_bytes(void) {
  MEMORYSTATUSEX memory = {.dwLength = sizeof memory};
  return GlobalMemoryStatusEx(&memory) ? (double)memory.ullTotalPhys : 0;
}

bool system_program_path(char path[MOST_PATH]) {
  return got_path(GetModuleFileNameA(NULL, path, MOST_PATH));
}

// A program gets its arguments as one line. In it, backslashes count double before a quote.
static char *append_quoted(char *line, const char *word) {
  *line++ = '"';
  for (; *word; word++) {
    const char next = word[strspn(word, "\\")];
    if (next == '"' || next == '\0') *line++ = '\\';
    *line++ = *word;
  }
  *line++ = '"';
  *line++ = ' ';
  return line;
}

void system_run_instead(const char *const words[]) {
  size_t size = 1;
  for (int i = 0; words[i]; i++) size += 2 * strlen(words[i]) + 3;
  char *line = calloc(size, 1), *end = line;
  if (!line) return;
  for (int i = 0; words[i]; i++) end = append_quoted(end, words[i]);
  SetEnvironmentVariableA("NoDefaultCurrentDirectoryInExePath", "1");
  STARTUPINFOA start = {.cb = sizeof start};
  PROCESS_INFORMATION child;
  const bool ok =
      checked(CreateProcessA(NULL, line, NULL, NULL, TRUE, 0, NULL, NULL, &start, &child));
  free(line);
  if (!ok) return;
  DWORD status;
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &status);
  exit((int)status);
}

void *system_map(int file, size_t size, bool writable) {
  const DWORD protection = writable ? PAGE_READWRITE : PAGE_READONLY;
  HANDLE mapping = CreateFileMappingA(handle_of(file), NULL, protection, 0, 0, NULL);
  if (!checked(mapping)) return NULL;
  void *data = MapViewOfFile(mapping, writable ? FILE_MAP_WRITE : FILE_MAP_READ, 0, 0, size);
  checked(data);
  CloseHandle(mapping);
  return data;
}

void system_unmap(void *data, size_t size) {
  (void)size;
  UnmapViewOfFile(data);
}

bool system_read_at(int file, void *to, size_t size, int64_t offset) {
  OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
  DWORD moved;
  return checked(ReadFile(handle_of(file), to, (DWORD)size, &moved, &place)) && moved == size;
}

bool system_write_at(int file, const void *from, size_t size, int64_t offset) {
  OVERLAPPED place = {.Offset = (DWORD)offset, .OffsetHigh = (DWORD)(offset >> 32)};
  DWORD moved;
  return checked(WriteFile(handle_of(file), from, (DWORD)size, &moved, &place)) && moved == size;
}

static bool find_path(HANDLE file, char path[MOST_PATH]) {
  return got_path(GetFinalPathNameByHandleA(file, path, MOST_PATH, 0));
}

double system_free_bytes(int file) {
  char path[MOST_PATH], folder[MOST_PATH];
  ULARGE_INTEGER bytes;
  const bool known = find_path(handle_of(file), path) && path_beside(folder, path, "") &&
                     GetDiskFreeSpaceExA(folder, &bytes, NULL, NULL);
  return known ? (double)bytes.QuadPart : INFINITY;
}

bool system_reserve(int file, size_t size) {
  FILE_END_OF_FILE_INFO end = {.EndOfFile.QuadPart = (LONGLONG)size};
  return checked(SetFileInformationByHandle(handle_of(file), FileEndOfFileInfo, &end, sizeof end));
}

bool system_flush(int file) { return checked(FlushFileBuffers(handle_of(file))); }

bool system_is_same_stream(int first, int second) {
  if (GetFileType(handle_of(first)) == FILE_TYPE_CHAR) return false;
  // Pipes have no identity, and the only one that can be named twice is stdout.
  return GetFileType(handle_of(first)) == GetFileType(handle_of(second));
}

bool system_is_same_folder(const char *first, const char *second) {
  const ptrdiff_t length = path_name(first) - first;
  return length == path_name(second) - second && _strnicmp(first, second, (size_t)length) == 0;
}

// While this is set, the system deletes the file when it is closed, however the command ends.
static bool set_delete_on_close(HANDLE file, bool deletes) {
  FILE_DISPOSITION_INFO fate = {deletes};
  return checked(SetFileInformationByHandle(file, FileDispositionInfo, &fate, sizeof fate));
}

int system_open_nameless(const char *target) {
  static unsigned count;
  char name[48], path[MOST_PATH];
  HANDLE file;
  do {
    snprintf(name, sizeof name, ".poolkit-%lu-%u.tmp", GetCurrentProcessId(), count++);
    if (!path_beside(path, target, name)) return -1;
    file = CreateFileA(path, GENERIC_READ | GENERIC_WRITE | DELETE | WRITE_DAC, SHARE_ALL, NULL,
                       CREATE_NEW, FILE_ATTRIBUTE_NORMAL, NULL);
  } while (!checked(file != INVALID_HANDLE_VALUE) && errno == EEXIST);
  if (file == INVALID_HANDLE_VALUE) return -1;
  set_delete_on_close(file, true);
  return _open_osfhandle((intptr_t)file, 0);
}

const char *system_temporary_folder(void) {
  static char folder[MOST_PATH];
  GetTempPathA(sizeof folder, folder);
  return folder;
}

int system_open_temporary(const char *folder) {
  char inside[MOST_PATH];
  snprintf(inside, sizeof inside, "%s\\", folder);
  return system_open_nameless(inside);
}

// Follows the links to a file or folder that exists.
static bool resolve(const char *path, char resolved[MOST_PATH]) {
  HANDLE file =
      CreateFileA(path, 0, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
  if (!checked(file != INVALID_HANDLE_VALUE)) return false;
  const bool ok = find_path(file, resolved);
  CloseHandle(file);
  return ok;
}

bool system_find_output(const char *path, char target[MOST_PATH], int *stream) {
  static const char DEVICES[] = "\\\\.\\";
  *stream = -1;
  char full[MOST_PATH], folder[MOST_PATH], resolved[MOST_PATH];
  if (!got_path(GetFullPathNameA(path, sizeof full, full, NULL))) return false;
  if (strncmp(full, DEVICES, strlen(DEVICES)) == 0) {
    *stream = open(full, O_WRONLY);
    return *stream >= 0;
  }
  if (resolve(full, target)) {
    errno = EISDIR;
    return !(GetFileAttributesA(target) & FILE_ATTRIBUTE_DIRECTORY);
  }
  if (errno != ENOENT || !path_beside(folder, full, "") || !resolve(folder, resolved)) return false;
  const char *separator = *path_name(resolved) ? "\\" : "";  // a drive's root ends with one
  return got_path(snprintf(target, MOST_PATH, "%s%s%s", resolved, separator, path_name(full)));
}

// By its handle, since a file that is open cannot be moved by its name.
static bool move(int file, const char *path, bool replaces) {
  union {
    FILE_RENAME_INFO name;
    char room[sizeof(FILE_RENAME_INFO) + MOST_PATH * sizeof(WCHAR)];
  } to = {.name.ReplaceIfExists = replaces};
  const int length = MultiByteToWideChar(CP_ACP, 0, path, -1, to.name.FileName, MOST_PATH);
  to.name.FileNameLength = (DWORD)(length - 1) * sizeof(WCHAR);
  return checked(length &&
                 SetFileInformationByHandle(handle_of(file), FileRenameInfo, &to, sizeof to));
}

bool system_give_name(int file, const char *path) {
  if (set_delete_on_close(handle_of(file), false) && move(file, path, false)) return true;
  set_delete_on_close(handle_of(file), true);
  return false;
}

void system_copy_permissions(const char *target, int file) {
  DWORD rights[1 << 15], size;  // a list of rights has at most 64 KB
  if (GetFileSecurityA(target, DACL_SECURITY_INFORMATION, rights, sizeof rights, &size))
    SetKernelObjectSecurity(handle_of(file), DACL_SECURITY_INFORMATION, rights);
}

bool system_replace(int file, const char *path, const char *target) {
  (void)path;
  return move(file, target, true);
}
