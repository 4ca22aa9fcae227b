; The thread pool. pool.py states what callers may rely on, and fills in the dollar names.
;
; One job runs at a time. Its chunks are dealt into one share per thread. A thread takes chunks
; from the front of its own share, so that a repeated job finds its data in the same core's cache,
; and then from the back of the others'. The job's fields are read only after a chunk was taken,
; and a job cannot end before that chunk does, so a thread that arrives late does no harm.

; The first untaken chunk in the low half and the end in the high half, alone in a cache line.
%share = type { i64, [120 x i8] }
%opaque_pthread_object = type [128 x i8]

@shares = internal global [$max_threads x %share] zeroinitializer, align 128
@busy = internal global i32 0, align 128
@body = internal global ptr null, align 128
@context = internal global ptr null
@jobs = internal global i64 0, align 128
@unfinished = internal global i64 0, align 128
@sleepers = internal global i32 0, align 128
@caller_sleeps = internal global i32 0
@stopping = internal global i32 0

@thread_count = global i64 1, align 128
@paused = global i64 0
@started = internal global i64 1 ; The caller is thread 0.
@avoided_cpu = internal global i32 -1
@threads = internal global [$max_threads x ptr] zeroinitializer
@mutex = internal global %opaque_pthread_object zeroinitializer, align 128
@job_posted = internal global %opaque_pthread_object zeroinitializer, align 128
@job_done = internal global %opaque_pthread_object zeroinitializer, align 128

; Atomics and system calls take all the time here, so optimising would only delay the first call.
attributes #0 = { noinline optnone }

declare i32 @clock_gettime(i32, ptr)
declare i32 @sched_yield()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_join(ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
; Only Linux has these.
declare extern_weak i32 @sched_getcpu()
declare extern_weak i32 @sched_getaffinity(i32, i64, ptr)
declare extern_weak i32 @pthread_setaffinity_np(ptr, i64, ptr)

define void @parallel_for(ptr %body, ptr %context, i64 %count) #0 {
entry:
  %threads = load i64, ptr @thread_count
  %paused = load i64, ptr @paused
  %may_share = icmp eq i64 %paused, 0
  %usable = select i1 %may_share, i64 %threads, i64 1
  %several_threads = icmp sgt i64 %usable, 1
  %beyond_two = sub i64 %count, 2
  %fits_a_share = icmp ult i64 %beyond_two, 2147483646
  %worthwhile = and i1 %several_threads, %fits_a_share
  br i1 %worthwhile, label %acquire, label %serial
acquire:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %ours = icmp eq i32 %was_busy, 0
  br i1 %ours, label %post, label %serial
post:
  %wanted = call i64 @llvm.smin.i64(i64 %threads, i64 %count)
  call void @start_workers(i64 %wanted)
  call void @keep_workers_off_this_cpu()
  store ptr %body, ptr @body
  store ptr %context, ptr @context
  store atomic i64 %count, ptr @unfinished monotonic, align 8
  call void @deal(i64 %count, i64 %threads)
  atomicrmw add ptr @jobs, i64 1 seq_cst
  call void @wake(ptr @sleepers, ptr @job_posted)
  call void @take_part(i64 0)
  call void @wait_for_job_end()
  store atomic i32 0, ptr @busy release, align 4
  ret void
serial:
  %chunk = phi i64 [0, %entry], [0, %acquire], [%next, %run]
  %more = icmp slt i64 %chunk, %count
  br i1 %more, label %run, label %done
run:
  call void %body(ptr %context, i64 %chunk, i64 0)
  %next = add i64 %chunk, 1
  br label %serial
done:
  ret void
}

define internal void @deal(i64 %count, i64 %threads) #0 {
entry:
  br label %loop
loop:
  %thread = phi i64 [0, %entry], [%next, %loop]
  %begin = phi i64 [0, %entry], [%end, %loop]
  %next = add i64 %thread, 1
  ; Rounding up gives the caller the first chunk, and any that is left over.
  %scaled = mul i64 %count, %next
  %last = sub i64 %scaled, 1
  %last_chunk = udiv i64 %last, %threads
  %end = add i64 %last_chunk, 1
  %high = shl i64 %end, 32
  %range = or i64 %high, %begin
  %share = getelementptr %share, ptr @shares, i64 %thread
  store atomic i64 %range, ptr %share release, align 8
  %more = icmp ult i64 %next, %threads
  br i1 %more, label %loop, label %done
done:
  ret void
}

; Run chunks until no share has any left.
define internal void @take_part(i64 %worker) #0 {
entry:
  %threads = load i64, ptr @thread_count
  br label %look
look:
  %distance = phi i64 [0, %entry], [%distance, %take], [%distance, %run], [%further, %move_on]
  %taken = phi i64 [0, %entry], [%taken, %take], [%one_more, %run], [%taken, %move_on]
  %position = add i64 %worker, %distance
  %owner = urem i64 %position, %threads
  %share = getelementptr %share, ptr @shares, i64 %owner
  %range = load atomic i64, ptr %share monotonic, align 8
  %begin = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %any_left = icmp ult i64 %begin, %end
  br i1 %any_left, label %take, label %move_on
take:
  %own = icmp eq i64 %distance, 0
  %last = sub i64 %end, 1
  %chunk = select i1 %own, i64 %begin, i64 %last
  %change = select i1 %own, i64 1, i64 -4294967296
  %rest = add i64 %range, %change
  %attempt = cmpxchg ptr %share, i64 %range, i64 %rest acquire monotonic
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %run, label %look
run:
  %body = load ptr, ptr @body
  %context = load ptr, ptr @context
  call void %body(ptr %context, i64 %chunk, i64 %worker)
  %one_more = add i64 %taken, 1
  br label %look
move_on:
  %further = add i64 %distance, 1
  %more = icmp ult i64 %further, %threads
  br i1 %more, label %look, label %report
report:
  %before = atomicrmw sub ptr @unfinished, i64 %taken seq_cst
  %all_done = icmp eq i64 %before, %taken
  br i1 %all_done, label %announce, label %done
announce:
  call void @wake(ptr @caller_sleeps, ptr @job_done)
  br label %done
done:
  ret void
}

define internal ptr @work(ptr %argument) #0 {
entry:
  %worker = ptrtoint ptr %argument to i64
  br label %loop
loop:
  %job = load atomic i64, ptr @jobs seq_cst, align 8
  %stopping = load atomic i32, ptr @stopping seq_cst, align 4
  %stop = icmp ne i32 %stopping, 0
  br i1 %stop, label %done, label %help
help:
  call void @take_part(i64 %worker)
  call void @wait(ptr @jobs, i64 %job, i1 false, ptr @sleepers, ptr @job_posted)
  br label %loop
done:
  ret ptr null
}

define internal void @wait_for_job_end() #0 {
entry:
  %unfinished = load atomic i64, ptr @unfinished acquire, align 8
  %ended = icmp eq i64 %unfinished, 0
  br i1 %ended, label %done, label %wait
wait:
  call void @wait(ptr @unfinished, i64 0, i1 true, ptr @caller_sleeps, ptr @job_done)
  br label %done
done:
  ret void
}

; The caller waits until a counter reaches a value, and a worker until it leaves one. Both spin
; briefly and then sleep. A worker offers its core to any other thread meanwhile. The caller does
; not, since it might not get it back for milliseconds.
define internal void @wait(ptr %counter, i64 %value, i1 %is_caller, ptr %sleepers, ptr %signal) #0 {
entry:
  %start = call i64 @nanoseconds()
  br label %spin
spin:
  %seen = load atomic i64, ptr %counter acquire, align 8
  %equal = icmp eq i64 %seen, %value
  %ready = icmp eq i1 %equal, %is_caller
  br i1 %ready, label %done, label %pause
pause:
  br i1 %is_caller, label %check_time, label %yield
yield:
  call i32 @sched_yield()
  br label %check_time
check_time:
  %now = call i64 @nanoseconds()
  %elapsed = sub i64 %now, %start
  %patient = icmp slt i64 %elapsed, $spin_nanoseconds
  br i1 %patient, label %spin, label %lie_down
lie_down:
  call i32 @pthread_mutex_lock(ptr @mutex)
  atomicrmw add ptr %sleepers, i32 1 seq_cst
  br label %check_again
check_again:
  %seen_again = load atomic i64, ptr %counter seq_cst, align 8
  %equal_again = icmp eq i64 %seen_again, %value
  %ready_again = icmp eq i1 %equal_again, %is_caller
  br i1 %ready_again, label %get_up, label %sleep
sleep:
  call i32 @pthread_cond_wait(ptr %signal, ptr @mutex)
  br label %check_again
get_up:
  atomicrmw sub ptr %sleepers, i32 1 seq_cst
  call i32 @pthread_mutex_unlock(ptr @mutex)
  br label %done
done:
  ret void
}

; A sleeper counts itself before its last look at the counter, and holds the mutex from then until
; it sleeps. So it either sees the change or is asleep by the time of the broadcast.
define internal void @wake(ptr %sleepers, ptr %signal) #0 {
entry:
  %count = load atomic i32, ptr %sleepers seq_cst, align 4
  %any = icmp ne i32 %count, 0
  br i1 %any, label %broadcast, label %done
broadcast:
  call i32 @pthread_mutex_lock(ptr @mutex)
  call i32 @pthread_mutex_unlock(ptr @mutex)
  call i32 @pthread_cond_broadcast(ptr %signal)
  br label %done
done:
  ret void
}

define internal i64 @nanoseconds() #0 {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $monotonic_clock, ptr %time)
  %seconds = load i64, ptr %time
  %second_field = getelementptr i64, ptr %time, i64 1
  %fraction = load i64, ptr %second_field
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}

; If the system refuses a thread, the others take its share.
define internal void @start_workers(i64 %wanted) #0 {
entry:
  %attributes = alloca %opaque_pthread_object, align 16
  br label %loop
loop:
  %worker = load i64, ptr @started
  %missing = icmp slt i64 %worker, %wanted
  br i1 %missing, label %start, label %done
start:
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $stack_bytes)
  %thread = getelementptr ptr, ptr @threads, i64 %worker
  %argument = inttoptr i64 %worker to ptr
  %error = call i32 @pthread_create(ptr %thread, ptr %attributes, ptr @work, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  %running = icmp eq i32 %error, 0
  br i1 %running, label %count, label %done
count:
  %next = add i64 %worker, 1
  store i64 %next, ptr @started
  store i32 -1, ptr @avoided_cpu
  br label %loop
done:
  ret void
}

; In a virtual machine, Linux tends to wake a thread on the CPU of the one that woke it and to leave
; it there for milliseconds, while other CPUs idle. So workers may use all the caller's CPUs but the
; one that it is on. If there is no other, the system refuses the change.
define internal void @keep_workers_off_this_cpu() #0 {
entry:
  %cpus = alloca [128 x i8], align 8
  %is_linux = icmp ne ptr @sched_getcpu, null
  br i1 %is_linux, label %locate, label %done
locate:
  %cpu = call i32 @sched_getcpu()
  %avoided = load i32, ptr @avoided_cpu
  %moved = icmp ne i32 %cpu, %avoided
  %fits_the_set = icmp ult i32 %cpu, 1024
  %needed = and i1 %moved, %fits_the_set
  br i1 %needed, label %ask, label %done
ask:
  store i32 %cpu, ptr @avoided_cpu
  %error = call i32 @sched_getaffinity(i32 0, i64 128, ptr %cpus)
  %known = icmp eq i32 %error, 0
  br i1 %known, label %exclude, label %done
exclude:
  %word_index = lshr i32 %cpu, 5
  %bit_index = and i32 %cpu, 31
  %place = getelementptr i32, ptr %cpus, i32 %word_index
  %word = load i32, ptr %place
  %bit = shl i32 1, %bit_index
  %other_bits = xor i32 %bit, -1
  %without = and i32 %word, %other_bits
  store i32 %without, ptr %place
  %started = load i64, ptr @started
  br label %loop
loop:
  %worker = phi i64 [1, %exclude], [%next, %restrict]
  %more = icmp slt i64 %worker, %started
  br i1 %more, label %restrict, label %done
restrict:
  %slot = getelementptr ptr, ptr @threads, i64 %worker
  %thread = load ptr, ptr %slot
  call i32 @pthread_setaffinity_np(ptr %thread, i64 128, ptr %cpus)
  %next = add i64 %worker, 1
  br label %loop
done:
  ret void
}

; End the workers, unless a job is running. The next job starts them again.
define void @stop_workers() #0 {
entry:
  %was_busy = atomicrmw xchg ptr @busy, i32 1 acquire
  %ours = icmp eq i32 %was_busy, 0
  br i1 %ours, label %ask, label %done
ask:
  store atomic i32 1, ptr @stopping seq_cst, align 4
  atomicrmw add ptr @jobs, i64 1 seq_cst
  call void @wake(ptr @sleepers, ptr @job_posted)
  br label %loop
loop:
  %started = load i64, ptr @started
  %any = icmp sgt i64 %started, 1
  br i1 %any, label %join, label %release
join:
  %last = sub i64 %started, 1
  %slot = getelementptr ptr, ptr @threads, i64 %last
  %thread = load ptr, ptr %slot
  call i32 @pthread_join(ptr %thread, ptr null)
  store i64 %last, ptr @started
  br label %loop
release:
  store atomic i32 0, ptr @stopping seq_cst, align 4
  store atomic i32 0, ptr @busy release, align 4
  br label %done
done:
  ret void
}

; Begin with no job and no workers, whatever state a fork has copied.
define void @reset() #0 {
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @job_posted, ptr null)
  call i32 @pthread_cond_init(ptr @job_done, ptr null)
  %end = getelementptr %share, ptr null, i64 $max_threads
  %bytes = ptrtoint ptr %end to i64
  call void @llvm.memset.p0.i64(ptr @shares, i8 0, i64 %bytes, i1 false)
  store i64 1, ptr @started
  store i32 0, ptr @sleepers
  store i32 0, ptr @caller_sleeps
  store i32 0, ptr @stopping
  store i32 0, ptr @busy
  ret void
}
