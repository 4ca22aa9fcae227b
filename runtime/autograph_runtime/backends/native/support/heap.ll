; Where buffers come from and go to, across calls and threads.
;
; The C library hands large freed blocks back to the system, and touching their pages again can cost
; more than the computation. So a few rest here instead, each with its size in its first word, until
; a request fits none of them. Slots change hands atomically, which needs no GIL and survives a fork.
; Every buffer's size is a multiple of SMALL_STEP.

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare ptr @realloc(ptr, i64)
declare void @free(ptr)
declare i32 @madvise(ptr, i64, i32)
declare ptr @PyCapsule_New(ptr, ptr, ptr)

; Each pool is the bytes that it holds, and its slots. A list can use any block, since it may grow
; into it, so the blocks of lists rest apart from those of buffers.
@resting_buffers = internal global { i64, [$RESTING_SLOTS x ptr] } zeroinitializer
@resting_lists = internal global { i64, [$RESTING_SLOTS x ptr] } zeroinitializer

; A NumPy memory handler (NEP 49), through which an array can own a buffer that was made here.
@handler = internal constant { [9 x i8], [118 x i8], i8, ptr, ptr, ptr, ptr, ptr } {
  [9 x i8] c"autograph", [118 x i8] zeroinitializer, i8 1, ptr null,
  ptr @handler_malloc, ptr @handler_calloc, ptr @handler_realloc, ptr @handler_free }
@handler_name = internal constant [12 x i8] c"mem_handler\00"
@allocator = internal global ptr null

define void @initialize() #1 {
  %capsule = call ptr @PyCapsule_New(ptr @handler, ptr @handler_name, ptr null)
  store ptr %capsule, ptr @allocator
  ret void
}

define internal i64 @rounded(i64 %bytes) alwaysinline {
  %some = call i64 @llvm.umax.i64(i64 %bytes, i64 1)
  %last = sub i64 %some, 1
  %floor = and i64 %last, -$SMALL_STEP
  %size = add i64 %floor, $SMALL_STEP
  ret i64 %size
}

define internal ptr @handler_malloc(ptr %context, i64 %bytes) #1 {
  %data = call ptr @handler_realloc(ptr %context, ptr null, i64 %bytes)
  ret ptr %data
}

define internal ptr @handler_calloc(ptr %context, i64 %items, i64 %itemsize) #1 {
  %bytes = mul i64 %items, %itemsize
  %size = call i64 @rounded(i64 %bytes)
  %data = call ptr @calloc(i64 %size, i64 1)
  ret ptr %data
}

define internal ptr @handler_realloc(ptr %context, ptr %old, i64 %bytes) #1 {
  %size = call i64 @rounded(i64 %bytes)
  %data = call ptr @realloc(ptr %old, i64 %size)
  ret ptr %data
}

define internal void @handler_free(ptr %context, ptr %data, i64 %bytes) #1 {
  %size = call i64 @rounded(i64 %bytes)
  call void @give_block(ptr @resting_buffers, ptr %data, i64 %size)
  ret void
}

define internal void @give_block(ptr %pool, ptr %data, i64 %size) #1 {
entry:
  %is_large = icmp uge i64 %size, $LARGE_BYTES
  br i1 %is_large, label %count, label %discard
count:
  %before = atomicrmw add ptr %pool, i64 %size monotonic
  %after = add i64 %before, %size
  store i64 %size, ptr %data
  %has_room = icmp ule i64 %after, $RESTING_BYTES
  br i1 %has_room, label %offer, label %uncount
offer:
  %index = phi i64 [ 0, %count ], [ %following, %next ]
  %slot = getelementptr { i64, [$RESTING_SLOTS x ptr] }, ptr %pool, i64 0, i32 1, i64 %index
  %outcome = cmpxchg ptr %slot, ptr null, ptr %data release monotonic
  %is_placed = extractvalue { ptr, i1 } %outcome, 1
  br i1 %is_placed, label %done, label %next
next:
  %following = add i64 %index, 1
  %has_more = icmp ult i64 %following, $RESTING_SLOTS
  br i1 %has_more, label %offer, label %uncount
uncount:
  atomicrmw sub ptr %pool, i64 %size monotonic
  br label %discard
discard:
  call void @free(ptr %data)
  br label %done
done:
  ret void
}

; A resting block with less than `slack` bytes over `size`. With no slack, this frees them all.
define internal ptr @wake_block(ptr %pool, i64 %size, i64 %slack) #1 {
entry:
  %total = load atomic i64, ptr %pool monotonic, align 8
  %is_empty = icmp eq i64 %total, 0
  br i1 %is_empty, label %none, label %take
take:
  %index = phi i64 [ 0, %entry ], [ %following, %next ]
  %slot = getelementptr { i64, [$RESTING_SLOTS x ptr] }, ptr %pool, i64 0, i32 1, i64 %index
  %data = atomicrmw xchg ptr %slot, ptr null acquire
  %is_vacant = icmp eq ptr %data, null
  br i1 %is_vacant, label %next, label %measure
measure:
  %found = load i64, ptr %data
  atomicrmw sub ptr %pool, i64 %found monotonic
  %excess = sub i64 %found, %size
  %fits = icmp ult i64 %excess, %slack
  br i1 %fits, label %done, label %return
return:
  %is_clearing = icmp eq i64 %slack, 0
  %kept_size = select i1 %is_clearing, i64 0, i64 %found
  call void @give_block(ptr %pool, ptr %data, i64 %kept_size)
  br label %next
next:
  %following = add i64 %index, 1
  %has_more = icmp ult i64 %following, $RESTING_SLOTS
  br i1 %has_more, label %take, label %none
none:
  ret ptr null
done:
  ret ptr %data
}

; A block of at least `size` bytes, or null.
define internal ptr @take_block(i64 %size, i64 %zeroed) #1 {
entry:
  %must_clear = icmp ne i64 %zeroed, 0
  %is_large = icmp uge i64 %size, $LARGE_BYTES
  br i1 %is_large, label %wake, label %choose
wake:
  %woken = call ptr @wake_block(ptr @resting_buffers, i64 %size, i64 %size)
  %is_missing = icmp eq ptr %woken, null
  br i1 %is_missing, label %evict, label %reuse
reuse:
  %cleared_bytes = select i1 %must_clear, i64 %size, i64 0
  call void @llvm.memset.p0.i64(ptr %woken, i8 0, i64 %cleared_bytes, i1 false)
  ret ptr %woken
evict:
  call ptr @wake_block(ptr @resting_buffers, i64 0, i64 0)
  br label %choose
choose:
  br i1 %must_clear, label %cleared, label %raw
cleared:
  %zeros = call ptr @calloc(i64 %size, i64 1)
  br label %made
raw:
  %garbage = call ptr @malloc(i64 %size)
  br label %made
made:
  %data = phi ptr [ %zeros, %cleared ], [ %garbage, %raw ]
  %is_huge = icmp uge i64 %size, $HUGE_PAGE_BYTES
  %exists = icmp ne ptr %data, null
  %wants_advice = and i1 %is_huge, %exists
  br i1 %wants_advice, label %advise, label %done
advise:
  ; MADV_HUGEPAGE, as NumPy asks: it spares most page faults.
  %address = ptrtoint ptr %data to i64
  %within_page = and i64 %address, 4095
  %skipped = sub i64 4096, %within_page
  %page = getelementptr i8, ptr %data, i64 %skipped
  %rest = sub i64 %size, %skipped
  call i32 @madvise(ptr %page, i64 %rest, i32 14)
  br label %done
done:
  ret ptr %data
}
