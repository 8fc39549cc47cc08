# Everyday work with files and pipes, in the current folder.
set -e
mkdir -p tree/a/b && seq 20000 > tree/a/numbers && ln tree/a/numbers tree/hard && ln -s a/numbers tree/soft
touch -d @86400 tree/a/b && chmod 640 tree/hard
cp -a tree copy && mv copy/a copy/moved
tar cf - copy | gzip | (mkdir /tmp/unpacked.$$ && tar xzf - --warning=no-timestamp -C /tmp/unpacked.$$)
(cd /tmp/unpacked.$$/copy && stat -c '%n %F %a' ./* && stat -c '%h %s' hard && stat -c %Y moved/b && readlink soft)
rm -r /tmp/unpacked.$$
mkfifo queue
sort -rn tree/soft > queue &
sed -n 1p < queue
paste <(yes | head -2) <(tail -2 tree/hard)
dd if=/dev/zero of=sparse bs=1k seek=9 count=1 status=none && wc -c < sparse
perl -e 'open my $file, "+<", "sparse"; flock $file, 2; print $file "perl"; seek $file, 0, 0; read $file, $_, 4; print "$_\n"'
busybox find tree -type f | sort
rm -r tree copy queue && ls
