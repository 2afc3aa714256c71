/* Small things that every layer needs. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/param.h>
#include <sys/types.h>

#define CRCFS_VERSION "0.1.0"

#define KIB ((uint64_t)1 << 10)
#define MIB ((uint64_t)1 << 20)
#define GIB ((uint64_t)1 << 30)
#define NS_PER_US 1000LL
#define NS_PER_MS 1000000LL
#define NS_PER_S 1000000000LL
#define US_PER_S 1000000LL
#define SECONDS_PER_DAY 86400LL

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define DIV_ROUND_UP(n, unit) (((n) + (unit)-1) / (unit))
#define ROUND_DOWN(n, unit) ((n) / (unit) * (unit))
#define ROUND_UP(n, unit) (DIV_ROUND_UP(n, unit) * (unit))
#define container_of(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))
#define PRINTF_LIKE(format_arg, first_arg) __attribute__((format(printf, format_arg, first_arg)))

/* Release a local variable when it leaves its scope. A negative descriptor is not open. */
#define AUTO_CLOSE __attribute__((cleanup(close_if_open)))
#define AUTO_FREE __attribute__((cleanup(free_at_exit)))
void close_if_open(const int *fd);
void free_at_exit(void *pointer_to_pointer);

/* These end the process when memory runs out, which the crash protocol makes safe. */
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull));
void *xrealloc(void *old, size_t count, size_t size) __attribute__((returns_nonnull));
char *xstrdup(const char *text) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args) PRINTF_LIKE(1, 0)
    __attribute__((returns_nonnull));

bool all_zeros(const uint8_t *data, size_t size);

/* Turns a system call's result into a value or a negative errno. */
int sys_result(int result);

/* Reads until `size` bytes or the end of the file. Returns the count or a negative errno. */
ssize_t pread_full(int fd, void *buffer, size_t size, uint64_t offset);

/* The same from the descriptor's position. */
ssize_t read_full(int fd, void *buffer, size_t size);

/* Writes all of it, or returns a negative errno. */
int pwrite_full(int fd, const void *data, size_t size, uint64_t offset);

/* Makes a directory's names durable, on a file system that can. */
int sync_directory(int fd);

/* Asks btrfs to write over an empty file's blocks from now on, which a full disk allows. */
void overwrite_in_place(int fd);

/* For files that may be large: TMPDIR, or else /var/tmp. */
const char *temporary_directory(void);

/* To the hard limit. */
void raise_descriptor_limit(void);

/* Of any clock; of CLOCK_MONOTONIC; and of CLOCK_REALTIME, since 1970. */
int64_t clock_ns(clockid_t clock);
int64_t monotonic_ns(void);
int64_t realtime_ns(void);

/* From the kernel. */
uint64_t random_number(void);

/* A signal does not cut it short. */
void sleep_ms(unsigned milliseconds);
