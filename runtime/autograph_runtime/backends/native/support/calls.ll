; The start and end of a call, calls back to kernels, errors and the GIL.
;
; A call starts with the GIL, lets go of it when the work proves long, and takes it back whenever it
; needs Python. An error on its way to a handler is held in the call, not in the thread state.
; Routines that can fail give 0 if they did.

@NotImplemented = external global i8
@AutographError = external global i8
@PyExc_BaseException = external global ptr
@locate_name = internal constant [7 x i8] c"locate\00"
@refuse_name = internal constant [7 x i8] c"refuse\00"
@one_object = internal constant [4 x i8] c"(O)\00"

declare i32 @clock_gettime(i32, ptr)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyObject_CallMethod(ptr, ptr, ptr, ...)
declare ptr @PySequence_Tuple(ptr)
declare i32 @PyErr_CheckSignals()
declare void @PyErr_Fetch(ptr, ptr, ptr)
declare void @PyErr_NormalizeException(ptr, ptr, ptr)
declare void @PyErr_SetObject(ptr, ptr)
declare void @PyErr_Restore(ptr, ptr, ptr)
declare i32 @PyErr_GivenExceptionMatches(ptr, ptr)
declare i32 @PyException_SetTraceback(ptr, ptr)
declare ptr @PyException_GetContext(ptr)
declare ptr @PyException_GetTraceback(ptr)

define internal ptr @site_at(ptr %call, i64 %number) alwaysinline {
  %sites = load ptr, ptr %call->sites
  %place = getelementptr ptr, ptr %sites, i64 %number
  %site = load ptr, ptr %place
  ret ptr %site
}

; Starts a call: site 0 receives the inputs. It gives null to go on, or else what to return.
define ptr @enter(ptr %call, ptr %sites, ptr %objects, i64 %count, ptr %records) #1 {
entry:
  call void @llvm.memset.p0.i64(ptr %call, i8 0, i64 $CALL_HEAD_BYTES, i1 false)
  store ptr %sites, ptr %call->sites
  %site = load ptr, ptr %sites
  %misfits = call i64 @unbox_all(ptr %call, ptr %site, ptr %objects, i64 %count, ptr %records)
  %is_fit = icmp eq i64 %misfits, 0
  br i1 %is_fit, label %fit, label %decline
fit:
  %overlaps = call i1 @inputs_may_overlap(ptr %site, ptr %records)
  br i1 %overlaps, label %decline, label %accept
accept:
  ret ptr null
decline:
  call void @free_owners(ptr %call)
  %is_wrong = icmp eq i64 %misfits, $BAD_TYPE
  %answer = select i1 %is_wrong, ptr @NotImplemented, ptr @None
  call void @Py_IncRef(ptr %answer)
  ret ptr %answer
}

; Ends a call: site 0 sends the results.
define ptr @leave(ptr %call, ptr %records) #1 {
  call void @enter_python(ptr %call)
  %site = call ptr @site_at(ptr %call, i64 0)
  %results = call ptr @box_tuple(ptr %site, ptr %records)
  call void @free_owners(ptr %call)
  ret ptr %results
}

; Ends a call with its error.
define ptr @abandon(ptr %call) #1 {
  call void @enter_python(ptr %call)
  call void @free_owners(ptr %call)
  %error = load ptr, ptr %call->error
  %class = load ptr, ptr %error->ob_type
  %traceback = call ptr @PyException_GetTraceback(ptr %error)
  call void @Py_IncRef(ptr %class)
  call void @PyErr_Restore(ptr %class, ptr %error, ptr %traceback)
  ret ptr null
}

; Starts one thread's piece of a shared loop. Its state is that of a call without the GIL.
define void @enter_piece(ptr %call) #1 {
  call void @llvm.memset.p0.i64(ptr %call, i8 0, i64 $CALL_HEAD_BYTES, i1 false)
  store ptr %call, ptr %call->thread
  ret void
}

; A piece makes no Python objects, so this needs no GIL.
define void @leave_piece(ptr %call) #1 {
  call void @free_owners(ptr %call)
  ret void
}

; Moves the thread's error into the call, with the frames of the site's position.
define internal i64 @fail(ptr %call, ptr %site) #1 {
entry:
  %class_slot = alloca ptr
  %traceback_slot = alloca ptr
  call void @PyErr_Fetch(ptr %class_slot, ptr %call->error, ptr %traceback_slot)
  call void @PyErr_NormalizeException(ptr %class_slot, ptr %call->error, ptr %traceback_slot)
  %class = load ptr, ptr %class_slot
  %error = load ptr, ptr %call->error
  %traceback = load ptr, ptr %traceback_slot
  %has_traceback = icmp ne ptr %traceback, null
  %ready = load ptr, ptr %site->frames
  %frames = select i1 %has_traceback, ptr %traceback, ptr %ready
  call i32 @PyException_SetTraceback(ptr %error, ptr %frames)
  call void @Py_DecRef(ptr %class)
  call void @Py_DecRef(ptr %traceback)
  %is_unprepared = icmp eq ptr %ready, @None
  %must_ask = or i1 %has_traceback, %is_unprepared
  br i1 %must_ask, label %locate, label %done
locate:
  %python_site = load ptr, ptr %site->site
  %located = call ptr (ptr, ptr, ptr, ...) @PyObject_CallMethod(ptr %python_site, ptr @locate_name, ptr @one_object, ptr %error)
  call void @Py_DecRef(ptr %located)
  call void @PyErr_Clear()
  br label %done
done:
  ret i64 0
}

; The owner of the call's error, for a handler. It gives null if the handler may not have it: only
; one that cleans up for the compiler sees a refusal.
define ptr @catch(ptr %call, i64 %cleans_up) #1 {
entry:
  call void @hold_gil(ptr %call)
  %error = load ptr, ptr %call->error
  %matches = call i32 @PyErr_GivenExceptionMatches(ptr %error, ptr @AutographError)
  %is_refusal = icmp ne i32 %matches, 0
  %is_users = icmp eq i64 %cleans_up, 0
  %is_hidden = and i1 %is_refusal, %is_users
  br i1 %is_hidden, label %pass, label %own
own:
  %owner = call ptr @new_owner(ptr %call, i64 $KIND_BUFFER)
  %failed = icmp eq ptr %owner, null
  br i1 %failed, label %pass, label %caught
caught:
  store ptr %error, ptr %owner->object
  ret ptr %owner
pass:
  ret ptr null
}

; Calls a site's kernel on the records, and overwrites them with its outputs.
define i64 @call_kernel(ptr %call, i64 %number, ptr %records) #1 {
entry:
  %result_slot = alloca ptr
  %site = call ptr @site_at(ptr %call, i64 %number)
  call void @enter_python(ptr %call)
  ; The kernel cannot reuse these, so they would add to its peak.
  call void @empty_free_list(ptr %call, ptr %call->large)
  call ptr @wake_block(ptr @resting_buffers, i64 0, i64 0)
  %signalled = call i32 @PyErr_CheckSignals()
  %is_interrupted = icmp ne i32 %signalled, 0
  br i1 %is_interrupted, label %fail, label %box
box:
  %result = call ptr @call_with_records(ptr %site, ptr %records)
  call void @restore_stack(ptr %site, ptr %records)
  %has_raised = icmp eq ptr %result, null
  br i1 %has_raised, label %fail, label %choose
choose:
  store ptr %result, ptr %result_slot
  %count = load i64, ptr %site->received_count
  %is_sequence = icmp ugt i64 %count, 1
  br i1 %is_sequence, label %sequence, label %single
single:
  %misfit = call i64 @unbox_all(ptr %call, ptr %site, ptr %result_slot, i64 %count, ptr %records)
  br label %judge
sequence:
  %tuple = call ptr @PySequence_Tuple(ptr %result)
  %no_tuple = icmp eq ptr %tuple, null
  br i1 %no_tuple, label %drop, label %several
several:
  %given = load i64, ptr %tuple->tuple_size
  %misfits = call i64 @unbox_all(ptr %call, ptr %site, ptr %tuple->tuple_items, i64 %given, ptr %records)
  call void @Py_DecRef(ptr %tuple)
  br label %judge
judge:
  %found = phi i64 [ %misfit, %single ], [ %misfits, %several ]
  switch i64 %found, label %refuse [ i64 0, label %done
                                     i64 $BAD_MEMORY, label %no_memory ]
done:
  call void @Py_DecRef(ptr %result)
  ret i64 1
no_memory:
  call ptr @PyErr_NoMemory()
  br label %drop
refuse:
  %python_site = load ptr, ptr %site->site
  call ptr (ptr, ptr, ptr, ...) @PyObject_CallMethod(ptr %python_site, ptr @refuse_name, ptr @one_object, ptr %result)
  br label %drop
drop:
  call void @Py_DecRef(ptr %result)
  br label %fail
fail:
  %failure = call i64 @fail(ptr %call, ptr %site)
  ret i64 %failure
}

; What a site's kernel gives, or null with an error set.
define internal ptr @call_with_records(ptr %site, ptr %records) #1 {
entry:
  %count = load i64, ptr %site->sent_count
  %operands = alloca ptr, i64 %count
  %boxed = call i64 @box_all(ptr %site, ptr %records, ptr %operands)
  %is_complete = icmp eq i64 %boxed, %count
  br i1 %is_complete, label %choose, label %test
choose:
  %kernel = load ptr, ptr %site->kernel
  %throws = icmp eq ptr %kernel, @None
  %python_site = load ptr, ptr %site->site
  %callee = select i1 %throws, ptr %python_site, ptr %kernel
  br i1 %throws, label %inspect, label %invoke
inspect:
  %exception = load ptr, ptr %operands
  %class = load ptr, ptr %exception->ob_type
  %base = load ptr, ptr @PyExc_BaseException
  %derives = call i32 @PyErr_GivenExceptionMatches(ptr %class, ptr %base)
  %is_instance = icmp ne i32 %derives, 0
  br i1 %is_instance, label %chain, label %invoke
chain:
  ; Only the kernel keeps a context that the graph has set.
  %context = call ptr @PyException_GetContext(ptr %exception)
  call void @Py_DecRef(ptr %context)
  %is_alone = icmp eq ptr %context, null
  br i1 %is_alone, label %throw, label %invoke
throw:
  call void @PyErr_SetObject(ptr %class, ptr %exception)
  br label %test
invoke:
  %returned = call ptr @PyObject_Vectorcall(ptr %callee, ptr %operands, i64 %count, ptr null)
  br label %test
test:
  %result = phi ptr [ null, %entry ], [ null, %throw ], [ %returned, %invoke ], [ %result, %drop ]
  %index = phi i64 [ 0, %entry ], [ 0, %throw ], [ 0, %invoke ], [ %following, %drop ]
  %finished = icmp eq i64 %index, %boxed
  br i1 %finished, label %done, label %drop
drop:
  %place = getelementptr ptr, ptr %operands, i64 %index
  %operand = load ptr, ptr %place
  call void @Py_DecRef(ptr %operand)
  %following = add i64 %index, 1
  br label %test
done:
  ret ptr %result
}

define void @hold_gil(ptr %call) #1 {
entry:
  %thread = load ptr, ptr %call->thread
  %is_held = icmp eq ptr %thread, null
  br i1 %is_held, label %done, label %take
take:
  call void @PyEval_RestoreThread(ptr %thread)
  store ptr null, ptr %call->thread
  store i64 0, ptr %call->stamp
  br label %done
done:
  ret void
}

define void @release_gil(ptr %call) #1 {
entry:
  %thread = load ptr, ptr %call->thread
  %is_held = icmp eq ptr %thread, null
  br i1 %is_held, label %give, label %done
give:
  %saved = call ptr @PyEval_SaveThread()
  store ptr %saved, ptr %call->thread
  %now = call i64 @milliseconds()
  store i64 %now, ptr %call->stamp
  br label %done
done:
  ret void
}

define internal i64 @milliseconds() #1 {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $MONOTONIC_CLOCK, ptr %time)
  %seconds = call i64 @word(ptr %time, i64 0)
  %nanoseconds = call i64 @word(ptr %time, i64 1)
  %whole = mul i64 %seconds, 1000
  %part = udiv i64 %nanoseconds, 1000000
  %total = add i64 %whole, %part
  ret i64 %total
}

; Loops come here now and then. After holding the GIL for 3 ms they give it up, and from then on
; take it every 100 ms to run signal handlers. Taking it may cost 5 ms if another thread wants it.
; It saves registers itself, so that the loops around it need not keep their values in memory.
define preserve_mostcc i64 @poll_signals(ptr %call, i64 %number) #1 {
entry:
  %now = call i64 @milliseconds()
  %stamp = load i64, ptr %call->stamp
  %is_first = icmp eq i64 %stamp, 0
  br i1 %is_first, label %start, label %compare
start:
  store i64 %now, ptr %call->stamp
  br label %done
compare:
  %thread = load ptr, ptr %call->thread
  %is_held = icmp eq ptr %thread, null
  %period = select i1 %is_held, i64 3, i64 100
  %elapsed = sub i64 %now, %stamp
  %is_due = icmp sge i64 %elapsed, %period
  br i1 %is_due, label %check, label %done
check:
  call void @hold_gil(ptr %call)
  call void @share_locks(ptr %call)
  %signalled = call i32 @PyErr_CheckSignals()
  %is_interrupted = icmp ne i32 %signalled, 0
  br i1 %is_interrupted, label %fail, label %resume
resume:
  call void @release_gil(ptr %call)
  br label %done
done:
  ret i64 1
fail:
  %site = call ptr @site_at(ptr %call, i64 %number)
  %failure = call i64 @fail(ptr %call, ptr %site)
  ret i64 %failure
}
