; Runs the pieces of a loop. team.py fills in the dollar names, and `support` explains `->`.
;
; Threads take pieces in ascending order. A piece that gives up lowers `limit` to its own number,
; which stops all later pieces and lets the earlier ones finish. An interrupt lowers it to 0.
; `prefix` counts the pieces that are complete, along with all before them. Any other piece may have
; to be undone, so it first copies its rows of each slab, and keeps the copy until it is in the
; prefix. Pieces are cut by the work alone, so no result depends on the number of threads.

; The address of the first trip's row, and the bytes in a row.
%slab = type { ptr, i64 }

attributes #0 = { noinline nounwind optnone }

declare void @parallel_for(ptr, ptr, i64)
declare preserve_mostcc i64 @poll_signals(ptr, i64)
declare void @release_gil(ptr)
declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @usleep(i32)

define i64 @run(ptr %call, i64 %site, ptr %records, i64 %start, i64 %trips, double %work, ptr %function, ptr %slabs, i64 %slab_count) #0 {
entry:
  %job = alloca [$JOB_BYTES x i8], align 8
  call void @llvm.memset.p0.i64(ptr %job, i8 0, i64 $JOB_BYTES, i1 false)
  %share = fdiv double %work, $PIECE_WORK
  %whole_share = call i64 @llvm.fptoui.sat.i64.f64(double %share)
  %some = call i64 @llvm.umax.i64(i64 %whole_share, i64 1)
  %wanted = call i64 @llvm.umin.i64(i64 %some, i64 $MAX_PIECES)
  %length = call i64 @divide_up(i64 %trips, i64 %wanted)
  %pieces = call i64 @divide_up(i64 %trips, i64 %length)
  store ptr %call, ptr %job->call
  store i64 %site, ptr %job->site
  store ptr %records, ptr %job->records
  store i64 %start, ptr %job->start
  store i64 %trips, ptr %job->trips
  store i64 %length, ptr %job->piece_trips
  store ptr %function, ptr %job->function
  store ptr %slabs, ptr %job->slabs
  store i64 %slab_count, ptr %job->slab_count
  store i64 %pieces, ptr %job->limit
  store i64 1, ptr %job->caller_is_absent
  call void @release_gil(ptr %call)
  %threads = call i64 @llvm.umin.i64(i64 %pieces, i64 $THREADS)
  call void @parallel_for(ptr @take_pieces, ptr %job, i64 %threads)
  %prefix = load i64, ptr %job->prefix
  br label %test
test:
  %piece = phi i64 [ %prefix, %entry ], [ %following, %look ], [ %following, %undo ]
  %finished = icmp eq i64 %piece, %pieces
  br i1 %finished, label %done, label %look
look:
  %following = add i64 %piece, 1
  %place = getelementptr ptr, ptr %job->copies, i64 %piece
  %copy = load ptr, ptr %place
  %has_copy = icmp ne ptr %copy, null
  br i1 %has_copy, label %undo, label %test
undo:
  call i64 @copy_rows(ptr %job, i64 %piece, ptr %copy, i1 true)
  call void @free(ptr %copy)
  br label %test
done:
  %covered = mul i64 %prefix, %length
  %complete = call i64 @llvm.umin.i64(i64 %covered, i64 %trips)
  %interrupted = load i64, ptr %job->interrupted
  %was_interrupted = icmp ne i64 %interrupted, 0
  %answer = select i1 %was_interrupted, i64 -1, i64 %complete
  ret i64 %answer
}

define internal i64 @divide_up(i64 %total, i64 %divisor) alwaysinline {
  %last = sub i64 %total, 1
  %quotient = udiv i64 %last, %divisor
  %rounded = add i64 %quotient, 1
  ret i64 %rounded
}

; One thread's part. Only the caller can handle signals, so it stays until the others have finished,
; and they stay until it has come, since they would otherwise take its chunk.
define internal void @take_pieces(ptr %job, i64 %chunk, i64 %worker) #0 {
entry:
  %member = alloca [$MEMBER_BYTES x i8], align 8
  store ptr %job, ptr %member->job
  store i64 %worker, ptr %member->worker
  atomicrmw add ptr %job->at_work, i64 1 seq_cst
  %is_caller = icmp eq i64 %worker, 0
  br i1 %is_caller, label %arrive, label %take
arrive:
  store atomic i64 0, ptr %job->caller_is_absent seq_cst, align 8
  br label %take
take:
  %piece = atomicrmw add ptr %job->next, i64 1 seq_cst
  store i64 %piece, ptr %member->piece
  %is_wanted = call preserve_mostcc i1 @may_go_on(ptr %member)
  br i1 %is_wanted, label %work, label %leave
work:
  %is_complete = call i1 @run_piece(ptr %job, ptr %member, i64 %piece)
  br i1 %is_complete, label %commit, label %give_up
commit:
  call void @commit(ptr %job, i64 %piece)
  br label %take
give_up:
  atomicrmw umin ptr %job->limit, i64 %piece seq_cst
  br label %leave
leave:
  atomicrmw sub ptr %job->at_work, i64 1 seq_cst
  %awaited = select i1 %is_caller, ptr %job->at_work, ptr %job->caller_is_absent
  br label %wait
wait:
  %spins = phi i64 [ 0, %leave ], [ %more_spins, %spin ], [ %spins, %sleep ]
  %pending = load atomic i64, ptr %awaited seq_cst, align 8
  %is_over = icmp eq i64 %pending, 0
  br i1 %is_over, label %done, label %spin
spin:
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, $SPINS
  br i1 %is_patient, label %wait, label %sleep
sleep:
  call i32 @usleep(i32 20)
  call preserve_mostcc i1 @may_go_on(ptr %member)
  br label %wait
done:
  ret void
}

define preserve_mostcc i1 @may_go_on(ptr %member) #0 {
entry:
  %job = load ptr, ptr %member->job
  %worker = load i64, ptr %member->worker
  %is_caller = icmp eq i64 %worker, 0
  br i1 %is_caller, label %ask, label %compare
ask:
  %interrupted = load i64, ptr %job->interrupted
  %is_first = icmp eq i64 %interrupted, 0
  br i1 %is_first, label %poll, label %compare
poll:
  %call = load ptr, ptr %job->call
  %site = load i64, ptr %job->site
  %status = call preserve_mostcc i64 @poll_signals(ptr %call, i64 %site)
  %has_raised = icmp eq i64 %status, 0
  br i1 %has_raised, label %interrupt, label %compare
interrupt:
  store i64 1, ptr %job->interrupted
  store atomic i64 0, ptr %job->limit seq_cst, align 8
  br label %compare
compare:
  %piece = load i64, ptr %member->piece
  %limit = load atomic i64, ptr %job->limit seq_cst, align 8
  %is_wanted = icmp ult i64 %piece, %limit
  ret i1 %is_wanted
}

define internal i1 @run_piece(ptr %job, ptr %member, i64 %piece) #0 {
entry:
  %bytes = call i64 @copy_rows(ptr %job, i64 %piece, ptr null, i1 false)
  %needs_copy = icmp ne i64 %bytes, 0
  br i1 %needs_copy, label %allocate, label %work
allocate:
  %copy = call ptr @malloc(i64 %bytes)
  %failed = icmp eq ptr %copy, null
  br i1 %failed, label %give_up, label %save
give_up:
  ret i1 false
save:
  call i64 @copy_rows(ptr %job, i64 %piece, ptr %copy, i1 false)
  %place = getelementptr ptr, ptr %job->copies, i64 %piece
  store ptr %copy, ptr %place
  br label %work
work:
  %function = load ptr, ptr %job->function
  %records = load ptr, ptr %job->records
  %start = load i64, ptr %job->start
  %length = load i64, ptr %job->piece_trips
  %skipped = mul i64 %piece, %length
  %first = add i64 %start, %skipped
  %trips = call i64 @trips_of(ptr %job, i64 %piece)
  %status = call i64 %function(ptr %member, ptr %records, i64 %first, i64 %trips)
  %is_complete = icmp ne i64 %status, 0
  ret i1 %is_complete
}

define internal i64 @trips_of(ptr %job, i64 %piece) alwaysinline {
  %trips = load i64, ptr %job->trips
  %length = load i64, ptr %job->piece_trips
  %skipped = mul i64 %piece, %length
  %left = sub i64 %trips, %skipped
  %own = call i64 @llvm.umin.i64(i64 %left, i64 %length)
  ret i64 %own
}

; Copies a piece's rows to `copy`, or back from it, unless it is null. It gives their size in bytes.
define internal i64 @copy_rows(ptr %job, i64 %piece, ptr %copy, i1 %back) #0 {
entry:
  %slabs = load ptr, ptr %job->slabs
  %count = load i64, ptr %job->slab_count
  %length = load i64, ptr %job->piece_trips
  %skipped = mul i64 %piece, %length
  %trips = call i64 @trips_of(ptr %job, i64 %piece)
  %only_measures = icmp eq ptr %copy, null
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %visit ], [ %following, %move ]
  %total = phi i64 [ 0, %entry ], [ %more, %visit ], [ %more, %move ]
  %finished = icmp eq i64 %index, %count
  br i1 %finished, label %done, label %visit
visit:
  %following = add i64 %index, 1
  %data_place = getelementptr %slab, ptr %slabs, i64 %index, i32 0
  %size_place = getelementptr %slab, ptr %slabs, i64 %index, i32 1
  %data = load ptr, ptr %data_place
  %row_bytes = load i64, ptr %size_place
  %bytes = mul i64 %trips, %row_bytes
  %more = add i64 %total, %bytes
  br i1 %only_measures, label %test, label %move
move:
  %offset = mul i64 %skipped, %row_bytes
  %rows = getelementptr i8, ptr %data, i64 %offset
  %saved = getelementptr i8, ptr %copy, i64 %total
  %target = select i1 %back, ptr %rows, ptr %saved
  %source = select i1 %back, ptr %saved, ptr %rows
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %source, i64 %bytes, i1 false)
  br label %test
done:
  ret i64 %total
}

; Marks a piece as complete, and moves the prefix over all the complete pieces that follow it.
define internal void @commit(ptr %job, i64 %piece) #0 {
entry:
  %own = getelementptr i64, ptr %job->complete, i64 %piece
  store atomic i64 1, ptr %own seq_cst, align 8
  br label %look
look:
  %prefix = load atomic i64, ptr %job->prefix seq_cst, align 8
  %flag = getelementptr i64, ptr %job->complete, i64 %prefix
  %complete = load atomic i64, ptr %flag seq_cst, align 8
  %is_complete = icmp ne i64 %complete, 0
  br i1 %is_complete, label %advance, label %done
advance:
  %longer = add i64 %prefix, 1
  %attempt = cmpxchg ptr %job->prefix, i64 %prefix, i64 %longer seq_cst seq_cst
  %won = extractvalue { i64, i1 } %attempt, 1
  br i1 %won, label %discard, label %look
discard:
  %place = getelementptr ptr, ptr %job->copies, i64 %prefix
  %copy = load ptr, ptr %place
  call void @free(ptr %copy)
  br label %look
done:
  ret void
}
