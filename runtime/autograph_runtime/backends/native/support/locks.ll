; The locks of the random generators that a call draws from.
;
; A call keeps a lock from one draw to the next, since taking it costs as much as many draws. It
; gives up all its locks before any Python code runs, and never waits for one, so it cannot deadlock.
; They lie in a row from the field `lock` on, the newest first, with nulls after the oldest.

@acquire_name = external global i8
@release_name = external global i8
@False = external global i8

declare ptr @PyObject_VectorcallMethod(ptr, ptr, i64, ptr)
declare void @llvm.memmove.p0.p0.i64(ptr, ptr, i64, i1)
declare i32 @usleep(i32)

; Makes sure that the call has the lock that `%field` points to. It gives 0 if another thread has it.
define i64 @try_lock(ptr %call, ptr %field) #0 {
entry:
  %arguments = alloca [2 x ptr]
  %wanted = load ptr, ptr %field
  br label %search
search:
  %index = phi i64 [ 0, %entry ], [ %following, %other ]
  %place = getelementptr ptr, ptr %call->lock, i64 %index
  %held = load ptr, ptr %place
  %is_held = icmp eq ptr %held, %wanted
  br i1 %is_held, label %done, label %other
other:
  %following = add i64 %index, 1
  %has_more = icmp ult i64 %following, $HELD_LOCKS
  br i1 %has_more, label %search, label %missing
missing:
  %thread = load ptr, ptr %call->thread
  %stamp = load i64, ptr %call->stamp
  call void @hold_gil(ptr %call)
  %is_full = icmp ne ptr %held, null
  br i1 %is_full, label %make_room, label %acquire
make_room:
  call i1 @unlock_all(ptr %call)
  br label %acquire
acquire:
  %lock = load ptr, ptr %field
  %blocking = getelementptr ptr, ptr %arguments, i64 1
  store ptr %lock, ptr %arguments
  store ptr @False, ptr %blocking
  %answer = call ptr @PyObject_VectorcallMethod(ptr @acquire_name, ptr %arguments, i64 2, ptr null)
  call void @Py_DecRef(ptr %answer)
  %is_taken = icmp eq ptr %answer, @True
  br i1 %is_taken, label %keep, label %busy
busy:
  call void @PyErr_Clear()
  ret i64 0
keep:
  call void @Py_IncRef(ptr %lock)
  %second = getelementptr ptr, ptr %call->lock, i64 1
  call void @llvm.memmove.p0.p0.i64(ptr %second, ptr %call->lock, i64 $OLDER_LOCKS_BYTES, i1 false)
  store ptr %lock, ptr %call->lock
  %had_gil = icmp eq ptr %thread, null
  br i1 %had_gil, label %done, label %resume
resume:
  call void @release_gil(ptr %call)
  store i64 %stamp, ptr %call->stamp
  br label %done
done:
  ret i64 1
}

; It needs the GIL, and tells whether there were any.
define internal i1 @unlock_all(ptr %call) #0 {
entry:
  br label %test
test:
  %index = phi i64 [ 0, %entry ], [ %following, %unlock ]
  %place = getelementptr ptr, ptr %call->lock, i64 %index
  %lock = load ptr, ptr %place
  %is_end = icmp eq ptr %lock, null
  br i1 %is_end, label %done, label %unlock
unlock:
  %none = call ptr @PyObject_VectorcallMethod(ptr @release_name, ptr %place, i64 1, ptr null)
  call void @Py_DecRef(ptr %none)
  call void @Py_DecRef(ptr %lock)
  store ptr null, ptr %place
  %following = add i64 %index, 1
  br label %test
done:
  %had_any = icmp ne i64 %index, 0
  ret i1 %had_any
}

; Comes before whatever may run Python code.
define internal void @enter_python(ptr %call) alwaysinline {
entry:
  call void @hold_gil(ptr %call)
  %newest = load ptr, ptr %call->lock
  %has_locks = icmp ne ptr %newest, null
  br i1 %has_locks, label %unlock, label %done
unlock:
  call i1 @unlock_all(ptr %call)
  br label %done
done:
  ret void
}

; Locks are not fair: without a pause, an endless loop would take them again before a waiter woke.
define internal void @share_locks(ptr %call) #1 {
entry:
  %had_any = call i1 @unlock_all(ptr %call)
  br i1 %had_any, label %pause, label %done
pause:
  call i32 @usleep(i32 50)
  br label %done
done:
  ret void
}
