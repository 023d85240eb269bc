#!/bin/bash
# javac compiles a program, and the JVM runs it with a heap that fits the sandbox.
. ./common.sh

cat >Work.java <<'END'
import java.nio.channels.FileChannel;
import java.nio.file.*;
import java.util.stream.LongStream;

public class Work {
	static int deeper(int depth) { return deeper(depth + 1) + 1; }

	public static void main(String[] arguments) throws Exception {
		System.out.println("sum " + LongStream.rangeClosed(1, 3000000).parallel().boxed().reduce(0L, Long::sum));
		try { deeper(0); } catch (StackOverflowError error) { System.out.println("overflow caught"); }
		Path path = Files.writeString(Path.of("data"), "cat");
		try (var file = FileChannel.open(path, StandardOpenOption.READ, StandardOpenOption.WRITE)) {
			file.lock();
			file.map(FileChannel.MapMode.READ_WRITE, 0, 3).put((byte)'b');
		}
		Process child = new ProcessBuilder("cat", "data").start();
		System.out.println("child " + new String(child.getInputStream().readAllBytes()) + child.waitFor());
		System.out.println("heap " + Runtime.getRuntime().maxMemory() / 1024);
		System.out.println("processors " + Runtime.getRuntime().availableProcessors());
	}
}
END
javac Work.java
jar --create --file work.jar --main-class Work Work.class
java -Xlog:os+container=trace -jar work.jar >log
holds log "Memory Limit is: $(cat /sys/fs/cgroup/memory.max)\$"
holds log '^sum 4500001500000$' '^overflow caught$' '^child bat0$' "^processors $(nproc)\$"
(($(awk '/^heap/ { print $2 }' log) < $(awk '/^MemTotal/ { print $2 }' /proc/meminfo)))
