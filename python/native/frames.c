/* Frameworks allocate with the GIL released, and taking it could deadlock. Python's public calls
 * for frames need it, so this reads the interpreter's own records, as faulthandler does. That is
 * safe for this thread's frames: they stand still while it is in here, and they keep their code
 * objects alive. Nothing here allocates an object or changes a reference count.
 * It is C because the interpreter's internal headers are. */
#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include <pthread.h>
#include <string.h>

#include "frames.h"

#if PY_VERSION_HEX < 0x030B0000
#include <frameobject.h>
typedef PyFrameObject Frame;
#define INNERMOST(thread) ((thread)->frame)
#define CALLER(frame) ((frame)->f_back)
#define IS_INCOMPLETE(frame) 0
#define INSTRUCTION(frame) ((frame)->f_lasti)
#else
#if PY_VERSION_HEX < 0x030E0000
#include <internal/pycore_frame.h>
#else
#include <internal/pycore_interpframe.h>
#endif
typedef _PyInterpreterFrame Frame;
#if PY_VERSION_HEX < 0x030D0000
#define INNERMOST(thread) ((thread)->cframe->current_frame)
#else
#define INNERMOST(thread) ((thread)->current_frame)
#endif
#define CALLER(frame) ((frame)->previous)
#define IS_INCOMPLETE(frame) _PyFrame_IsIncomplete(frame)
#define INSTRUCTION(frame) _PyInterpreterFrame_LASTI(frame)
#endif

#if PY_VERSION_HEX < 0x030D0000
#define CODE(frame) ((frame)->f_code)
#else
#define CODE(frame) _PyFrame_GetCode(frame)
#endif

enum { kRoomBytes = 16384, kLongestCharacter = 4 };

static pthread_key_t room_key; /* each thread's room for names that are not ASCII */
static int have_room_key;

__attribute__((constructor)) static void make_room_key(void) {
  have_room_key = pthread_key_create(&room_key, free) == 0;
}

static char* put_utf8(char* out, Py_UCS4 character) {
  static const unsigned char kFirstByte[] = {0x00, 0xC0, 0xE0, 0xF0};
  /* Python keeps a file name's bytes that are not UTF-8 as these surrogates. */
  const int is_raw_byte = character >= 0xDC80 && character <= 0xDCFF;
  int more = is_raw_byte ? 0 : (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  *out++ = (char)(kFirstByte[more] | character >> 6 * more);
  while (more-- > 0) *out++ = (char)(0x80 | (character >> 6 * more & 0x3F));
  return out;
}

static const char* text_of(PyObject* string, size_t* room_used) {
  if (PyUnicode_IS_ASCII(string)) return PyUnicode_DATA(string);
  const Py_ssize_t length = PyUnicode_GET_LENGTH(string);
  if (!have_room_key || *room_used + (size_t)length * kLongestCharacter >= kRoomBytes) return "?";
  char* room = pthread_getspecific(room_key);
  if (room == NULL) {
    room = malloc(kRoomBytes);
    if (room == NULL || pthread_setspecific(room_key, room) != 0) {
      free(room);
      return "?";
    }
  }
  char* const text = room + *room_used;
  char* end = text;
  for (Py_ssize_t at = 0; at < length; ++at) end = put_utf8(end, PyUnicode_READ_CHAR(string, at));
  *end++ = '\0';
  *room_used = (size_t)(end - room);
  return text;
}

size_t read_python_frames(pinledger_frame* frames, size_t most, void* hidden_prefix) {
  const char* hidden = hidden_prefix;
  const PyThreadState* thread = PyGILState_GetThisThreadState();
  if (thread == NULL) return 0;
  size_t count = 0;
  size_t room_used = 0;
  for (Frame* frame = INNERMOST(thread); frame != NULL && count < most; frame = CALLER(frame)) {
    if (IS_INCOMPLETE(frame)) continue;
    PyCodeObject* code = CODE(frame);
    const char* file = text_of(code->co_filename, &room_used);
    if (*hidden != '\0' && strncmp(file, hidden, strlen(hidden)) == 0) continue;
    const int line = PyCode_Addr2Line(code, INSTRUCTION(frame) * (int)sizeof(_Py_CODEUNIT));
    frames[count++] =
        (pinledger_frame){text_of(code->co_name, &room_used), file, line > 0 ? (uint32_t)line : 0};
  }
  return count;
}
