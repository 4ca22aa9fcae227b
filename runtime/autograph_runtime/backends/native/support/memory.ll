; Counted owners, and the buffers and lists that they keep alive.
;
; Every owner belongs to one call, so counts are not atomic and need no GIL. A call chains all the
; owners that it ever made, and frees what is left of them when it ends: an error that leaves the
; graph needs no cleanup code. Buffers that die are kept for the call's later allocations.

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)

; #0 is for what runs on every trip of a loop. The rest, unoptimised, compiles in half the time.
attributes #0 = { noinline nounwind optsize }
attributes #1 = { noinline nounwind optnone }

; An owner with a count of 1 that holds nothing yet, or null.
define internal ptr @new_owner(ptr %call, i64 %kind) #1 {
entry:
  %spare = load ptr, ptr %call->spare
  %has_spare = icmp ne ptr %spare, null
  br i1 %has_spare, label %reuse, label %create
reuse:
  %next = load ptr, ptr %spare->link
  store ptr %next, ptr %call->spare
  br label %ready
create:
  %made = load i64, ptr %call->owner_count
  %pooled = getelementptr [$OWNER_BYTES x i8], ptr %call->pool, i64 %made
  %has_room = icmp ult i64 %made, $POOLED_OWNERS
  br i1 %has_room, label %chain, label %grow
grow:
  %block = call ptr @malloc(i64 $OWNER_BYTES)
  %failed = icmp eq ptr %block, null
  br i1 %failed, label %fail, label %chain
chain:
  %new = phi ptr [ %pooled, %create ], [ %block, %grow ]
  %more = add i64 %made, 1
  store i64 %more, ptr %call->owner_count
  %newest = load ptr, ptr %call->newest
  store ptr %newest, ptr %new->older
  store ptr %new, ptr %call->newest
  br label %ready
ready:
  %owner = phi ptr [ %spare, %reuse ], [ %new, %chain ]
  store i64 1, ptr %owner->count
  store i64 %kind, ptr %owner->kind
  store ptr null, ptr %owner->object
  store ptr null, ptr %owner->memory
  store ptr null, ptr %owner->data
  ret ptr %owner
fail:
  ret ptr null
}

; Frees the memory of every owner, dead or alive. It needs the GIL.
define internal void @free_owners(ptr %call) #1 {
entry:
  %newest = load ptr, ptr %call->newest
  %made = load i64, ptr %call->owner_count
  br label %test
test:
  %owner = phi ptr [ %newest, %entry ], [ %older, %next ]
  %left = phi i64 [ %made, %entry ], [ %fewer, %next ]
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %done, label %visit
visit:
  %older = load ptr, ptr %owner->older
  %data = load ptr, ptr %owner->data
  %has_data = icmp ne ptr %data, null
  br i1 %has_data, label %free_data, label %drop
free_data:
  call void @give_data(ptr %owner, ptr %data)
  br label %drop
drop:
  call void @drop_objects(ptr %owner)
  %is_pooled = icmp ule i64 %left, $POOLED_OWNERS
  br i1 %is_pooled, label %next, label %free_owner
free_owner:
  call void @free(ptr %owner)
  br label %next
next:
  %fewer = sub i64 %left, 1
  br label %test
done:
  ret void
}

; Lets go of the block of a buffer or a list.
define internal void @give_data(ptr %owner, ptr %data) #0 {
entry:
  %has_none = icmp eq ptr %data, null
  br i1 %has_none, label %other, label %choose
choose:
  %kind = load i64, ptr %owner->kind
  switch i64 %kind, label %other [ i64 $KIND_BUFFER, label %buffer
                                   i64 $KIND_LIST, label %list
                                   i64 $KIND_LIST_OF_OWNERS, label %list ]
buffer:
  %size = load i64, ptr %owner->capacity
  call void @give_block(ptr @resting_buffers, ptr %data, i64 %size)
  ret void
list:
  %capacity = load i64, ptr %owner->capacity
  %stride = load i64, ptr %owner->stride
  %bytes = mul i64 %capacity, %stride
  call void @give_block(ptr @resting_lists, ptr %data, i64 %bytes)
  ret void
other:
  call void @free(ptr %data)
  ret void
}

define internal void @drop_objects(ptr %owner) #1 {
  %object = load ptr, ptr %owner->object
  %memory = load ptr, ptr %owner->memory
  store ptr null, ptr %owner->object
  store ptr null, ptr %owner->memory
  call void @Py_DecRef(ptr %object)
  call void @Py_DecRef(ptr %memory)
  ret void
}

define internal void @push(ptr %list, ptr %owner) alwaysinline {
  %head = load ptr, ptr %list
  store ptr %head, ptr %owner->link
  store ptr %owner, ptr %list
  ret void
}

; Where dead buffers of this capacity wait.
define internal ptr @free_list(ptr %call, i64 %capacity) alwaysinline {
  %class = udiv i64 %capacity, $SMALL_STEP
  %small = getelementptr ptr, ptr %call->small, i64 %class
  %is_small = icmp ule i64 %capacity, $SMALL_BYTES
  %is_large = icmp uge i64 %capacity, $LARGE_BYTES
  %other = select i1 %is_large, ptr %call->large, ptr %call->medium
  %list = select i1 %is_small, ptr %small, ptr %other
  ret ptr %list
}

define internal void @empty_free_list(ptr %call, ptr %list) #1 {
entry:
  br label %test
test:
  %owner = load ptr, ptr %list
  %finished = icmp eq ptr %owner, null
  br i1 %finished, label %done, label %visit
visit:
  %next = load ptr, ptr %owner->link
  store ptr %next, ptr %list
  %data = load ptr, ptr %owner->data
  call void @free(ptr %data)
  store ptr null, ptr %owner->data
  call void @push(ptr %call->spare, ptr %owner)
  br label %test
done:
  ret void
}

; A buffer, or null. Its owner is left in the call's `allocated`.
; A dead buffer is reused if it is less than twice too large. If none fits and over a megabyte lies
; idle, that is freed first, so that waiting buffers add little to the peak.
define noalias ptr @allocate(ptr %call, i64 %bytes, i64 %zeroed) #0 {
entry:
  %needed = call i64 @rounded(i64 %bytes)
  %list = call ptr @free_list(ptr %call, i64 %needed)
  br label %test
test:
  %place = phi ptr [ %list, %entry ], [ %link, %visit ]
  %idle = phi i64 [ 0, %entry ], [ %more_idle, %visit ]
  %dead = load ptr, ptr %place
  %finished = icmp eq ptr %dead, null
  br i1 %finished, label %create, label %visit
visit:
  %link = getelementptr i8, ptr %dead->link, i64 0
  %capacity = load i64, ptr %dead->capacity
  %more_idle = add i64 %idle, %capacity
  %excess = sub i64 %capacity, %needed
  %fits = icmp ult i64 %excess, %needed
  br i1 %fits, label %reuse, label %test
reuse:
  %next = load ptr, ptr %link
  store ptr %next, ptr %place
  store i64 1, ptr %dead->count
  store ptr %dead, ptr %call->allocated
  %data = load ptr, ptr %dead->data
  %must_clear = icmp ne i64 %zeroed, 0
  br i1 %must_clear, label %clear, label %done
clear:
  call void @llvm.memset.p0.i64(ptr %data, i8 0, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %data
create:
  %fresh = call ptr @new_buffer(ptr %call, i64 %needed, i64 %zeroed, ptr %list, i64 %idle)
  ret ptr %fresh
}

define internal ptr @new_buffer(ptr %call, i64 %bytes, i64 %zeroed, ptr %list, i64 %idle) #1 {
entry:
  %is_wasteful = icmp ugt i64 %idle, 1048576
  br i1 %is_wasteful, label %evict, label %create
evict:
  call void @empty_free_list(ptr %call, ptr %list)
  br label %create
create:
  %owner = call ptr @new_owner(ptr %call, i64 $KIND_BUFFER)
  %failed = icmp eq ptr %owner, null
  br i1 %failed, label %fail, label %fill
fill:
  %data = call ptr @take_block(i64 %bytes, i64 %zeroed)
  store ptr %data, ptr %owner->data
  store i64 %bytes, ptr %owner->capacity
  store ptr %owner, ptr %call->allocated
  ret ptr %data
fail:
  ret ptr null
}

; `items` is not used. Passing it tells LLVM that the buffer from `allocate` may be reused from here.
define void @release(ptr %call, ptr %owner, ptr %items) #0 {
entry:
  %count = load i64, ptr %owner->count
  %fewer = sub i64 %count, 1
  store i64 %fewer, ptr %owner->count
  %is_dead = icmp eq i64 %fewer, 0
  br i1 %is_dead, label %dead, label %done
dead:
  %kind = load i64, ptr %owner->kind
  %data = load ptr, ptr %owner->data
  %is_buffer = icmp eq i64 %kind, $KIND_BUFFER
  %has_data = icmp ne ptr %data, null
  %is_reusable = and i1 %is_buffer, %has_data
  br i1 %is_reusable, label %keep, label %destroy
keep:
  %capacity = load i64, ptr %owner->capacity
  %list = call ptr @free_list(ptr %call, i64 %capacity)
  call void @push(ptr %list, ptr %owner)
  ret void
destroy:
  call void @destroy(ptr %call, ptr %owner, i64 %kind, ptr %data)
  ret void
done:
  ret void
}

define internal void @destroy(ptr %call, ptr %owner, i64 %kind, ptr %data) #1 {
entry:
  %object = load i64, ptr %owner->object
  %memory = load i64, ptr %owner->memory
  %either = or i64 %object, %memory
  %has_objects = icmp ne i64 %either, 0
  br i1 %has_objects, label %drop, label %choose
drop:
  call void @enter_python(ptr %call)
  call void @drop_objects(ptr %owner)
  br label %choose
choose:
  switch i64 %kind, label %done [ i64 $KIND_VIEW, label %view
                                  i64 $KIND_LIST_OF_OWNERS, label %test ]
view:
  %parent = load ptr, ptr %owner->link
  call void @release(ptr %call, ptr %parent, ptr null)
  br label %done
test:
  %index = phi i64 [ 0, %choose ], [ %following, %item ]
  %length = load i64, ptr %owner->length
  %finished = icmp eq i64 %index, %length
  br i1 %finished, label %done, label %item
item:
  %record = call ptr @list_record(ptr %owner, i64 %index)
  %held = load ptr, ptr %record->owner
  call void @release(ptr %call, ptr %held, ptr null)
  %following = add i64 %index, 1
  br label %test
done:
  call void @give_data(ptr %owner, ptr %data)
  store ptr null, ptr %owner->data
  call void @push(ptr %call->spare, ptr %owner)
  ret void
}

; The owner that keeps the memory of `owner` alive. Views never form longer chains.
define internal ptr @root_of(ptr %owner) alwaysinline {
entry:
  %kind = load i64, ptr %owner->kind
  %is_view = icmp eq i64 %kind, $KIND_VIEW
  br i1 %is_view, label %view, label %root
view:
  %parent = load ptr, ptr %owner->link
  ret ptr %parent
root:
  ret ptr %owner
}

; An owner that gives a view an identity of its own, or null.
define ptr @new_view(ptr %call, ptr %base) #1 {
entry:
  %owner = call ptr @new_owner(ptr %call, i64 $KIND_VIEW)
  %failed = icmp eq ptr %owner, null
  br i1 %failed, label %done, label %attach
attach:
  %root = call ptr @root_of(ptr %base)
  %count = load i64, ptr %root->count
  %more = add i64 %count, 1
  store i64 %more, ptr %root->count
  store ptr %root, ptr %owner->link
  br label %done
done:
  ret ptr %owner
}

define ptr @new_list(ptr %call, i64 %kind, i64 %stride) #1 {
entry:
  %list = call ptr @new_owner(ptr %call, i64 %kind)
  %failed = icmp eq ptr %list, null
  br i1 %failed, label %done, label %fill
fill:
  store i64 0, ptr %list->length
  store i64 0, ptr %list->capacity
  store i64 %stride, ptr %list->stride
  br label %done
done:
  ret ptr %list
}

define internal ptr @list_record(ptr %list, i64 %index) alwaysinline {
  %data = load ptr, ptr %list->data
  %stride = load i64, ptr %list->stride
  %offset = mul i64 %index, %stride
  %record = getelementptr i8, ptr %data, i64 %offset
  ret ptr %record
}

; Makes room for at least `length` items. It gives null, and changes nothing, if it cannot.
define ptr @grow_list(ptr %call, ptr %list, i64 %length) #1 {
entry:
  %half = lshr i64 %length, 1
  %ample = add i64 %length, %half
  %capacity = add i64 %ample, 8
  %stride = load i64, ptr %list->stride
  %bytes = mul i64 %capacity, %stride
  %old = load ptr, ptr %list->data
  %old_capacity = load i64, ptr %list->capacity
  %old_bytes = mul i64 %old_capacity, %stride
  %was_small = icmp ult i64 %old_bytes, $LARGE_BYTES
  %is_large = icmp uge i64 %bytes, $LARGE_BYTES
  %turns_large = and i1 %was_small, %is_large
  br i1 %turns_large, label %wake, label %extend
wake:
  %woken = call ptr @wake_block(ptr @resting_lists, i64 %bytes, i64 $RESTING_BYTES)
  %is_missing = icmp eq ptr %woken, null
  br i1 %is_missing, label %extend, label %move
move:
  %room = load i64, ptr %woken
  %woken_capacity = udiv i64 %room, %stride
  call void @llvm.memcpy.p0.p0.i64(ptr %woken, ptr %old, i64 %old_bytes, i1 false)
  call void @free(ptr %old)
  store ptr %woken, ptr %list->data
  store i64 %woken_capacity, ptr %list->capacity
  ret ptr %woken
extend:
  %data = call ptr @realloc(ptr %old, i64 %bytes)
  %failed = icmp eq ptr %data, null
  br i1 %failed, label %done, label %grown
grown:
  store ptr %data, ptr %list->data
  store i64 %capacity, ptr %list->capacity
  br label %done
done:
  ret ptr %data
}
