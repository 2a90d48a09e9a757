// Each program on a host loads this library first. It tells the lab its command
// line, and the lab answers with nothing, or with a script that stands in for it.
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static void tell(int lab, const char *word) { send(lab, word, strlen(word) + 1, MSG_NOSIGNAL); }

__attribute__((constructor)) static void intercept(int argc, char **argv) {
	if (getenv("LAB_STANDING_IN")) return;

	struct sockaddr_un address = {AF_UNIX, "/run/lab/socket"};
	int lab = socket(AF_UNIX, SOCK_STREAM, 0);
	if (connect(lab, (struct sockaddr *)&address, sizeof address)) _exit(125);
	tell(lab, geteuid() ? "user" : "root");
	tell(lab, getenv("LAB_UNRECORDED") ? "unrecorded" : "recorded");
	for (int i = 0; i < argc; i++) tell(lab, argv[i]);
	shutdown(lab, SHUT_WR);

	static char script[128 * 1024];
	ssize_t length = 0, more;
	while ((more = read(lab, script + length, sizeof script - 1 - length)) > 0) length += more;
	close(lab);
	if (length == 0) return;

	char *shell[argc + 4];
	shell[0] = "sh", shell[1] = "-c", shell[2] = script;
	memcpy(shell + 3, argv, (argc + 1) * sizeof *argv);
	setenv("LAB_STANDING_IN", "1", 1);
	execv("/bin/sh", shell);
	_exit(125);
}
