# shellcheck shell=bash
# The bash kernel. A request is the words that set its variables, and then the code; each ends with a null byte.
# The code is sourced, and not called as a function, so that what it declares stays.

exec 98>&1 99>&2 97<&3 3<&-

paddock_end() {
	# shellcheck disable=SC2154 # The command that starts the kernel has read it.
	printf '%s.{"type":"end"}\n' "$paddock_mark" >&98
	printf '%s.{"type":"end"}\n' "$paddock_mark" >&99
}

shopt -s expand_aliases
trap : INT
paddock_end
while IFS= read -r -d '' -u 97 paddock_words && IFS= read -r -d '' -u 97 paddock_code; do
	trap 'return 130 2>/dev/null' INT
	# shellcheck disable=SC2043 # A stray break or continue in the code must not reach the kernel's own loop.
	for _ in once; do eval "$paddock_words source /dev/fd/96" 96<<<"$paddock_code" 97<&- 98>&- 99>&-; done
	{
		paddock_status=$?
		trap : INT
		if ((paddock_status)); then
			printf '%s.{"type":"error","name":"ExitStatus","value":"%d","traceback":""}\n' "$paddock_mark" "$paddock_status" >&98
		fi
		paddock_end
	} 2>/dev/null
done
