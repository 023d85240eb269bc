#!/bin/bash
# vim edits a file inside tmux, is suspended and resumed by the shell, and follows a resize.
. ./common.sh

shows() {
	tmux capture-pane -p | grep -e "$1"
}
export TERM=xterm
echo 'first line' >note
tmux -f /dev/null new-session -d -x 80 -y 24 'bash --norc'
tmux send-keys 'vim -u NONE -N note' Enter
eventually shows '^first line'
tmux send-keys 'osecond line' Escape C-z
eventually shows Stopped
tmux send-keys fg Enter
eventually shows '^second line'
tmux resize-window -x 61
eventually bash -c "tmux send-keys ':set columns' Enter; tmux capture-pane -p | grep columns=61"
tmux send-keys ':wq' Enter
eventually grep second note
expect $'first line\nsecond line' cat note
tmux kill-server
