import java.util.Arrays;

/** Runs the TRIPS module whose class is named first, with the other arguments. */
public class RunModule {
    public static void main(String[] args) throws Exception {
        Class<?> type = Class.forName(args[0]);
        Object argv = Arrays.copyOfRange(args, 1, args.length);
        if (!Runnable.class.isAssignableFrom(type)) {
            type.getMethod("main", String[].class).invoke(null, argv);
            return;
        }
        Runnable module;
        try {
            module = (Runnable) construct(type, argv);
        } catch (ReflectiveOperationException | LinkageError e) {
            // Threads that the constructor started would keep the JVM alive, and hide the failure.
            e.printStackTrace();
            System.exit(1);
            return;
        }
        module.run();
    }

    private static Object construct(Class<?> type, Object argv) throws ReflectiveOperationException {
        try {
            return type.getConstructor(String[].class).newInstance(argv);
        } catch (NoSuchMethodException e) {
            return type.getConstructor().newInstance();
        }
    }
}
